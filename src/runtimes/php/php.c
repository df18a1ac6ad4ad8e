/* PHP: the frames of the running script, and of the fibers that the search for stacks finds. */
#include "base/text.h"
#include "remote/page_cache.h"
#include "runtimes/known_names.h"
#include "runtimes/php/calls.h"

#define MAX_NESTED_FIBERS 10000

/* The calls of a stack that waits for a fiber which it has resumed. */
struct resumer {
    uint64_t bottom; /* 0 for the thread's own stack */
    struct script_stack stack;
};

struct php {
    struct php_build build;
    struct process *process;
    struct php_reader stopped; /* of what the stop has copied */
    struct php_reader live;
    struct page_cache cache;
    VECTOR(struct resumer) resumers;
};

static void *detect(struct process *process, const struct binaries *binaries)
{
    if (!binary_is_readable(binaries->list.items, process, "PHP"))
        return NULL;
    struct php *php = xcalloc(1, sizeof(*php));
    php->build = *(struct php_build *)binaries->list.items->facts;
    php->process = process;
    page_cache_init(&php->cache, &process->target->memory);
    php->live.remote = (struct remote){&php->build.layout, &php->cache.memory};
    return php;
}

static void forget_resumers(struct php *php)
{
    VECTOR_EACH (resumer, &php->resumers)
        vector_free(&resumer->stack.calls);
    vector_free(&php->resumers);
}

static void read_resumers(struct php *php, uint64_t bottom)
{
    forget_resumers(php);
    while (bottom && php->resumers.count < MAX_NESTED_FIBERS) {
        struct resumer resumer = {0};
        bottom = resumer.bottom = php_read_calls(
            &php->stopped, remote_get(&php->stopped.remote, bottom, FRAME_CALLER), &resumer.stack);
        vector_push(&php->resumers, resumer);
    }
}

/* Nothing says which thread runs scripts. In a program that embeds PHP it may be any. */
static const struct thread *script_thread(const struct php *php, struct task_walk *walk)
{
    for (size_t i = 0; i < walk->reader->thread_count; i++)
        if (trace_is_in_loop(walk_trace(walk, &walk->reader->threads[i]), &php->build.loop))
            return &walk->reader->threads[i];
    return walk->reader->thread_count ? walk->reader->threads : NULL;
}

static struct found_task read_script(struct php *php, struct task_walk *walk,
                                     struct script_stack *stack)
{
    php_reader_free(&php->stopped);
    php->stopped = (struct php_reader){{&php->build.layout, &walk->reader->memory}};
    uint64_t current = remote_get(&php->stopped.remote, php->build.globals, GLOBALS_CURRENT_FRAME);
    read_resumers(php, php_read_calls(&php->stopped, current, stack));
    return (struct found_task){FOUND_THREAD, .task.runtime = PHP_LABEL,
                               .fingerprint = script_stack_fingerprint(stack)};
}

static void gather(void *state, struct task_walk *walk)
{
    struct php *php = state;
    AUTO_OWNER(struct script_stack, calls) stack = {0};
    struct found_task found = read_script(php, walk, &stack);
    for (size_t i = 0; i < walk->reader->thread_count; i++) {
        found.thread.inner_tid = walk->reader->threads[i].inner_tid;
        walk_add(walk, &found);
        php_place_running_call(&php->stopped, &php->build, &walk->reader->threads[i], &stack);
    }
}

static void describe(void *state, struct task_walk *walk)
{
    struct php *php = state;
    AUTO_OWNER(struct script_stack, calls) stack = {0};
    struct found_task found = read_script(php, walk, &stack);
    const struct thread *thread = script_thread(php, walk);
    if (!thread)
        return;
    found.thread.inner_tid = thread->inner_tid;
    process_note_script(php->process, php->build.loop.module);
    if (walk_saw_move(walk, &found)) {
        forget_resumers(php);
    } else {
        php_place_running_call(&php->stopped, &php->build, thread, &stack);
        script_stack_add(&stack, &php->build.loop, walk, &found);
    }
    walk_check_scripts(walk, &php->build.loop, "PHP");
}

/* The Fiber object that has one of the stack's handles in it, or 0. */
static uint64_t fiber_of(const struct remote *remote, const struct stack_in_progress *parked)
{
    for (size_t i = 0; i < parked->handle_count; i++) {
        uint64_t fiber = parked->handles[i] - remote_constant(remote, FIBER_HANDLE);
        uint64_t class = remote_get(remote, fiber, OBJECT_CLASS);
        if (class && class == remote_get(remote, fiber, FIBER_KIND))
            return fiber;
    }
    return 0;
}

static void add_fiber_frames(void *state, const struct stack_in_progress *parked)
{
    struct php *php = state;
    if (!parked->handle_count || !same_string(parked->task->runtime, PHP_LABEL))
        return;
    const struct remote *remote = &php->live.remote;
    struct memory *direct = &php->process->target->memory;
    bool is_own_stack = !parked->task->id;
    uint64_t fiber = is_own_stack ? 0 : fiber_of(remote, parked);
    uint64_t bottom = remote_get(remote, fiber, FIBER_BOTTOM);
    if (!bottom && !is_own_stack)
        return;
    VECTOR_EACH (resumer, &php->resumers)
        if (resumer->bottom == bottom) {
            script_stack_splice(&resumer->stack, &php->build.loop, parked, parked->bytes);
            return;
        }
    AUTO_OWNER(struct script_stack, calls) stack = {0};
    stack.is_broken |=
        php_read_calls(&php->live, remote_get(remote, fiber, FIBER_FRAME), &stack) != bottom;
    script_stack_splice(&stack, &php->build.loop, parked, direct);
}

static void destroy(void *state)
{
    struct php *php = state;
    forget_resumers(php);
    php_reader_free(&php->stopped);
    php_reader_free(&php->live);
    page_cache_free(&php->cache);
    free(php);
}

static bool is_library(const struct frame_names *frame)
{
    return same_string(frame->origin, PHP_LABEL) && !frame->file;
}

static struct package package_of(const struct frame_names *frame)
{
    return package_under(same_string(frame->origin, PHP_LABEL) ? frame->file : NULL, "/vendor/");
}

const struct runtime php_runtime = {
    .info = {.labels = LIST(PHP_LABEL),
             .modules = LIST("php", "php[0-9].*", "php-fpm*", "php-cgi*", "libphp*.so"),
             .interpreters = LIST("execute_ex"),
             .is_library = is_library,
             .package_of = package_of},
    .load = php_load,
    .facts_size = sizeof(struct php_build),
    .detect = detect,
    .steps = {.gather = gather, .describe = describe, .follows_pointers = true},
    .has_threads = true,
    .has_own_frames = true,
    .frames = add_fiber_frames,
    .destroy = destroy,
};
