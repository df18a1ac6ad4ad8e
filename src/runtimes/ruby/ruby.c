/* Ruby: the frames, names and waits of its threads and fibers. */
#include "base/text.h"
#include "runtimes/known_names.h"
#include "runtimes/ruby/fibers.h"
#include "runtimes/ruby/jit.h"
#include "runtimes/ruby/waits.h"

struct ruby {
    struct ruby_vm vm;
    struct process *process;
    struct ruby_namer namer; /* from `describe` on */
    struct ruby_fibers fibers;
    struct ruby_jit jit;
};

_Static_assert(offsetof(struct ruby, vm) == 0, "the reader of threads is given the state");

static void *detect(struct process *process, const struct binaries *binaries)
{
    const struct ruby_build *build = binaries->list.items->facts;
    struct remote live = {&build->layout, &process->target->memory};
    uint64_t vm = binary_is_readable(binaries->list.items, process, "Ruby")
                      ? remote_word(&live, build->vm_pointer)
                      : 0;
    if (!remote_get(&live, vm, VM_MAIN_RACTOR))
        return NULL;
    struct ruby *ruby = xmalloc(sizeof(*ruby));
    *ruby = (struct ruby){{*build, vm}, process};
    return ruby;
}

static void add_thread(struct ruby *ruby, struct task_walk *walk, struct ruby_thread *thread)
{
    struct ruby_namer *namer = &ruby->namer;
    const struct thread *native = thread->record.thread;
    struct found_task found = thread->record.found;
    found.id_style = ID_ADDRESS;
    found.task.certain = true;
    bool has_stayed = !thread->record.has_moved;
    if (!has_stayed) {
        thread->stack.calls.count = 0;
        thread->stack.is_broken = false;
        found.task.why = "it ran while its frames were read";
        walk->moved += !native;
    }
    found.is_checked = !native;
    bool is_late = native && !native->consistent;
    bool has_gvl = thread->gvl_owner == found.key && (!is_late || native->state == THREAD_RUNNING);
    bool may_run = has_gvl || is_late;
    ruby_name_calls(namer, &thread->stack, may_run);
    // Compiled code stores its place only for a call.
    if (thread->stack.calls.count && thread->stack.calls.items->instruction && may_run && native) {
        const struct trace *trace = walk_trace(walk, native);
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
    script_stack_add(&thread->stack, &ruby->vm.build.loop, walk, &found);
}

static void describe(void *state, struct task_walk *walk)
{
    struct ruby *ruby = state;
    ruby_namer_init(&ruby->namer, &ruby->vm.build, &ruby->process->target->memory);
    process_note_script(ruby->process, ruby->vm.build.loop.module);
    size_t count;
    struct ruby_thread *threads = walk_read_threads(walk, &count, &(bool){0});
    for (size_t i = 0; i < count; i++)
        if (threads[i].record.thread || threads[i].stack.calls.count)
            add_thread(ruby, walk, &threads[i]);
    walk_check_scripts(walk, &ruby->vm.build.loop, "Ruby");
}

static struct code_source *code(void *state, const struct instant *instant)
{
    struct ruby *ruby = state;
    return ruby_jit_init(&ruby->jit, ruby->process, ruby->vm.build.loop.module, instant->unwinder);
}

static void add_fiber_frames(void *state, const struct stack_in_progress *parked)
{
    struct ruby *ruby = state;
    if (parked->handle_count && same_string(parked->task->runtime, RUBY_LABEL))
        ruby_fibers_visit(&ruby->fibers, &ruby->namer, &ruby->vm.build.loop, parked);
}

static void destroy(void *state)
{
    struct ruby *ruby = state;
    ruby_namer_free(&ruby->namer);
    ruby_fibers_free(&ruby->fibers);
    ruby_jit_free(&ruby->jit);
    hash_map_free(&ruby->vm.queued);
    free(ruby);
}

static struct package package_of(const struct frame_names *frame)
{
    return package_under(same_string(frame->origin, RUBY_LABEL) ? frame->file : frame->module,
                         "/gems/");
}

static bool is_library(const struct frame_names *frame)
{
    bool is_script = same_string(frame->origin, RUBY_LABEL);
    return (is_script && !frame->file) ||
           (!package_of(frame).name &&
            string_matches(is_script ? frame->file : frame->module,
                           LIST("<internal:*", "*/lib*/ruby/[0-9].[0-9].0/*")));
}

const struct runtime ruby_runtime = {
    .info = {.labels = LIST(RUBY_LABEL),
             .wait_labels = LIST("GVL", "Mutex", "Monitor", "queue"),
             .modules = LIST("ruby", "ruby[0-9].*", "libruby*.so*"),
             .interpreters = LIST("rb_vm_exec"),
             .is_library = is_library,
             .package_of = package_of},
    .load = ruby_load,
    .facts_size = sizeof(struct ruby_build),
    .detect = detect,
    .steps = {&ruby_thread_reader, .describe = describe, .follows_pointers = true},
    .has_threads = true,
    .has_own_frames = true,
    .code = code,
    .frames = add_fiber_frames,
    .destroy = destroy,
};
