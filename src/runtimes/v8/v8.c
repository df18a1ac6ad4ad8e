/* node: the JavaScript frames of the main thread and of the workers, and the suspended functions.
 */
#include "arch/syscalls.h"
#include "base/text.h"
#include "remote/page_cache.h"
#include "runtimes/known_names.h"
#include "runtimes/v8/async.h"
#include "runtimes/v8/frames.h"

#define REGEXP_NAME "RegExp (compiled)"

struct v8 {
    struct code_source source;
    struct v8_build build;
    struct process *process;
    struct page_cache cache;
    struct v8_heap heap;
};

static void *detect(struct process *process, const struct binaries *binaries)
{
    const struct binary *whole = binaries->list.items;
    VECTOR_EACH (copy, &binaries->list)
        if (v8_is_copy(whole->module, copy->module) &&
            copy->module->end - copy->module->start > whole->module->end - whole->module->start)
            whole = copy;
    if (!binary_is_readable(whole, process, "JavaScript engine, V8,"))
        return NULL;
    struct v8 *v8 = xcalloc(1, sizeof(*v8));
    v8->build = *(struct v8_build *)whole->facts;
    v8->process = process;
    page_cache_init(&v8->cache, &process->target->memory);
    v8->heap = (struct v8_heap){{&v8->build.layout, &v8->cache.memory}, &v8->build};
    page_cache_init(&v8->heap.fresh, &process->target->memory);
    return v8;
}

/* A pool's worker waits for its next job in Atomics.wait. */
static bool holds_up_loop(const struct target *target, const struct thread *thread)
{
    return thread->tid == target->identity.pid ||
           syscall_info(target->arch, thread->syscall.number)->decoder != DECODE_FUTEX;
}

static void gather(void *state, struct task_walk *walk)
{
    js_copy_functions(&((struct v8 *)state)->build, walk->reader);
}

static void describe(void *state, struct task_walk *walk)
{
    struct v8 *v8 = state;
    for (size_t i = 0; i < walk->reader->thread_count; i++) {
        const struct thread *thread = &walk->reader->threads[i];
        if (!js_name_frames(&v8->heap, v8->process->modules, walk, thread))
            continue;
        process_note_script(v8->process, v8->build.module);
        walk_add(walk,
                 &(struct found_task){FOUND_THREAD, .task.runtime = NODE_LABEL,
                                      .thread.inner_tid = thread->inner_tid,
                                      .holds_up_loop = holds_up_loop(v8->process->target, thread),
                                      .is_checked = true});
    }
    if (walk->wants_fibers)
        js_add_async_functions(&v8->heap, v8->process, walk);
}

/* So that the symbols are read once, and not for each copy. */
static uint64_t original_address(const struct v8 *v8, uint64_t address)
{
    const struct module *holder = module_set_find(v8->process->modules, address);
    return v8_is_copy(v8->build.module, holder) ? address - holder->bias + v8->build.module->bias
                                                : address;
}

static bool name_at(struct code_source *self, uint64_t address, struct code_names *names)
{
    const struct v8 *v8 = CONTAINER_OF(self, struct v8, source);
    uint64_t original = original_address(v8, address);
    if (original == address)
        return false;
    names->symbol = module_symbol_at(v8->build.module, original, names->arena, NULL);
    vector_push(&names->chain, (struct code_name){names->symbol});
    return true;
}

/*
 * V8's own routines have no unwind tables, and all that call keep the chain. It must be followed
 * unchecked: when optimized code is given up, its return addresses are changed to follow no call.
 */
static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    const struct v8 *v8 = CONTAINER_OF(self, struct v8, source);
    struct module *module = v8->build.module;
    address = original_address(v8, address);
    if (exact_pc || !module_holds(module, address) ||
        module_unwind_rule(module, address, arena, rule))
        return false;
    const char *symbol = module_symbol_at(module, address, arena, NULL);
    *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .via = VIA_FRAME_POINTER};
    return !symbol || starts_with(symbol, "Builtins_");
}

/* Only where a perf map has not done better. */
static void refine(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct v8 *v8 = CONTAINER_OF(self, struct v8, source);
    if (!same_string(names->origin, NODE_LABEL) ||
        (names->chain.count && names->chain.items->function))
        return;
    const struct js_site *site = js_site_at(&v8->heap, address);
    if (site && site->tier == TIER_REGEXP) {
        names->chain.count = 0;
        vector_push(&names->chain, (struct code_name){REGEXP_NAME});
    }
}

static struct code_source *code(void *state, const struct instant *instant)
{
    struct v8 *v8 = state;
    js_read_functions(&v8->heap, instant->snapshot);
    v8->source = (struct code_source){.rule = rule_at, .name = name_at, .refine = refine};
    return &v8->source;
}

static void destroy(void *state)
{
    struct v8 *v8 = state;
    v8_heap_free(&v8->heap);
    page_cache_free(&v8->cache);
    free(v8);
}

static bool is_library(const struct frame_names *frame)
{
    return same_string(frame->origin, NODE_LABEL) &&
           (frame->file ? starts_with(frame->file, "node:")
                        : !frame->function || starts_with(frame->function, "RegExp"));
}

/* A script can give itself any name, so the prefix alone does not show that it is built in. */
static bool is_public(const struct frame_names *frame)
{
    return is_library(frame) && frame->file &&
           string_matches(frame->file + strlen("node:"),
                          LIST("internal/*", "child_process", "events", "fs", "_http_*", "net"));
}

static struct package package_of(const struct frame_names *frame)
{
    return package_under(same_string(frame->origin, NODE_LABEL) ? frame->file : NULL,
                         "/node_modules/");
}

const struct runtime v8_runtime = {
    .info = {.labels = LIST(NODE_LABEL),
             .noun = "task",
             .wait_labels = LIST(AWAIT_KIND),
             .modules = LIST("node", "libnode.so*", "libuv.so*"),
             .interpreters = LIST("*Builtins_JSEntry", "v8::internal::Execution::Call*"),
             .collectors = LIST("v8::internal::Heap::CollectGarbage*"),
             .is_library = is_library,
             .package_of = package_of,
             .is_public = is_public},
    .load = v8_load,
    .facts_size = sizeof(struct v8_build),
    .detect = detect,
    .steps = {.gather = gather, .describe = describe},
    .has_threads = true,
    .code = code,
    .destroy = destroy,
};
