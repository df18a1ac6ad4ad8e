/* Ruby: the frames, names and waits of its threads and fibers. */
#include "base/text.h"
#include "runtimes/known_names.h"
#include "runtimes/ruby/fibers.h"
#include "runtimes/ruby/jit.h"
#include "runtimes/ruby/waits.h"

struct ruby {
    struct ruby_build build;
    struct process *process;
    struct ruby_namer namer; /* from the final pass on */
    struct ruby_fibers fibers;
    struct ruby_jit jit;
};

static void *detect(struct process *process)
{
    struct ruby ruby = {.process = process};
    if (!ruby_build_find(&ruby.build, process->modules, &process->target->memory,
                         process->warnings))
        return NULL;
    struct ruby *kept = xmalloc(sizeof(*kept));
    *kept = ruby;
    return kept;
}

/* A thread of the M:N scheduler has no native thread while it waits, and so is a fiber to us. */
static struct found_task as_found(const struct ruby_thread *thread)
{
    return (struct found_task){
        thread->native ? FOUND_THREAD : FOUND_FIBER,
        {.runtime = RUBY_LABEL,
         .state = thread->wants_gvl ? FIBER_RUNNABLE : FIBER_PARKED,
         .certain = true},
        thread->address,
        .id_style = ID_ADDRESS,
        .thread.inner_tid = thread->native ? thread->native->inner_tid : 0,
        .fingerprint = hash_mix(script_stack_fingerprint(&thread->stack), thread->awaited.object),
        .holders_fingerprint = thread->awaited.fiber,
    };
}

static void add_thread(struct ruby *ruby, struct task_walk *walk, struct ruby_thread *thread)
{
    struct ruby_namer *namer = &ruby->namer;
    struct found_task found = as_found(thread);
    bool has_stayed = !walk_saw_move(walk, &found);
    if (!has_stayed) {
        thread->stack.calls.count = 0;
        thread->stack.is_broken = false;
        found.task.why = "it ran while its frames were read";
        walk->moved += !thread->native;
    }
    found.is_checked = !thread->native;
    bool is_late = thread->native && !thread->native->consistent;
    bool has_gvl = thread->gvl_owner == thread->address &&
                   (!is_late || thread->native->state == THREAD_RUNNING);
    bool may_run = has_gvl || is_late;
    ruby_name_calls(namer, &thread->stack, may_run);
    // Compiled code stores its place only for a call.
    if (thread->stack.calls.count && thread->stack.calls.items->instruction && may_run &&
        thread->native) {
        const struct trace *trace = walk_trace(walk, thread->native);
        thread->stack.calls.items->shown.is_inferred |=
            !trace->frames.count ||
            !module_set_find(ruby->process->modules, trace->frames.items->pc);
    }
    found.task.name = ruby_string(&namer->cached, thread->name, walk->tasks->arena);
    struct task_link holder = {0};
    if (has_stayed) {
        found.global_lock = has_gvl ? "GVL" : NULL;
        ruby_describe_wait(thread, &namer->cached, &found, &holder);
        ruby_fibers_note_thread(&ruby->fibers, thread);
    }
    script_stack_add(&thread->stack, &ruby->build.loop, walk, &found);
}

static void add_threads(struct ruby *ruby, struct task_walk *walk, struct ruby_threads *threads)
{
    ruby_namer_init(&ruby->namer, &ruby->build, &ruby->process->target->memory);
    process_note_script(ruby->process, ruby->build.loop.module);
    if (threads->is_broken)
        walk_warn_of_loss(walk, "runtime_unreadable",
                          "Ruby's list of threads was changing or is damaged, so some threads may "
                          "show only native frames");
    VECTOR_EACH (thread, &threads->list)
        if (thread->native || (!thread->has_native && thread->stack.calls.count))
            add_thread(ruby, walk, thread);
    walk_check_scripts(walk, &ruby->build.loop, "Ruby");
}

static void walk(void *state, struct task_walk *walk)
{
    struct ruby *ruby = state;
    struct ruby_threads threads = {0};
    ruby_threads_read(&(struct remote){&ruby->build.layout, &walk->reader->memory}, ruby->build.vm,
                      walk, &threads);
    if (walk->pass == PASS_FINAL)
        add_threads(ruby, walk, &threads);
    for (size_t i = 0; walk->pass != PASS_FINAL && i < threads.list.count; i++) {
        struct found_task found = as_found(&threads.list.items[i]);
        // A rehearsal knows no native threads.
        found.kind = threads.list.items[i].has_native ? FOUND_THREAD : FOUND_FIBER;
        walk_add(walk, &found);
    }
    ruby_threads_free(&threads);
}

static struct code_source *code(void *state, const struct instant *instant)
{
    struct ruby *ruby = state;
    return ruby_jit_init(&ruby->jit, ruby->process, ruby->build.loop.module, instant->unwinder);
}

static void add_fiber_frames(void *state, const struct stack_in_progress *parked)
{
    struct ruby *ruby = state;
    if (parked->handle_count && same_string(parked->task->runtime, RUBY_LABEL))
        ruby_fibers_visit(&ruby->fibers, &ruby->namer, &ruby->build.loop, parked);
}

static void destroy(void *state)
{
    struct ruby *ruby = state;
    ruby_namer_free(&ruby->namer);
    ruby_fibers_free(&ruby->fibers);
    ruby_jit_free(&ruby->jit);
    free(ruby);
}

static bool is_package(const struct frame_names *frame)
{
    const char *path = same_string(frame->origin, RUBY_LABEL) ? frame->file : frame->module;
    return string_matches(path, LIST("*/gems/*"));
}

static bool is_library(const struct frame_names *frame)
{
    bool is_script = same_string(frame->origin, RUBY_LABEL);
    return (is_script && !frame->file) ||
           (!is_package(frame) &&
            string_matches(is_script ? frame->file : frame->module,
                           LIST("<internal:*", "*/lib*/ruby/[0-9].[0-9].0/*")));
}

const struct runtime ruby_runtime = {
    .info = {.labels = LIST(RUBY_LABEL),
             .wait_labels = LIST("GVL", "Mutex", "Monitor", "queue"),
             .modules = LIST("ruby", "ruby[0-9].*", "libruby*.so*"),
             .interpreters = LIST("rb_vm_exec"),
             .is_library = is_library,
             .is_package = is_package},
    .detect = detect,
    .walk = walk,
    .follows_pointers = true,
    .has_threads = true,
    .has_own_frames = true,
    .code = code,
    .frames = add_fiber_frames,
    .destroy = destroy,
};
