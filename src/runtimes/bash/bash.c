/* bash: the function, file and line of each call of a script. A subshell has its own copy of all.
 */
#include "runtimes/bash/calls.h"
#include "runtimes/known_names.h"

struct bash {
    struct bash_build build;
    struct process *process;
    struct arena names;
};

static void *detect(struct process *process, const struct binaries *binaries)
{
    if (!binary_is_readable(binaries->list.items, process, "bash"))
        return NULL;
    struct bash *bash = xmalloc(sizeof(*bash));
    *bash = (struct bash){*(struct bash_build *)binaries->list.items->facts, process};
    return bash;
}

static struct found_task read_script(struct bash *bash, struct task_walk *walk,
                                     struct script_stack *stack)
{
    bash_read_calls(&(struct remote){&bash->build.layout, &walk->reader->memory}, &bash->build,
                    &bash->names, stack);
    return (struct found_task){
        FOUND_THREAD, .task.runtime = BASH_LABEL, .fingerprint = script_stack_fingerprint(stack),
        .thread.inner_tid = walk->reader->thread_count ? walk->reader->threads->inner_tid : 0};
}

static void gather(void *state, struct task_walk *walk)
{
    AUTO_OWNER(struct script_stack, calls) stack = {0};
    struct found_task found = read_script(state, walk, &stack);
    walk_add(walk, &found);
}

static void describe(void *state, struct task_walk *walk)
{
    struct bash *bash = state;
    const struct interpreter_loop *loop = &bash->build.loop;
    AUTO_OWNER(struct script_stack, calls) stack = {0};
    struct found_task found = read_script(bash, walk, &stack);
    const struct thread *thread = walk_thread(walk, &found.thread);
    // A shell that is outside its loop waits for a command to run.
    if (thread && trace_is_in_loop(walk_trace(walk, thread), loop) &&
        !walk_saw_move(walk, &found)) {
        process_note_script(bash->process, loop->module);
        // The loop recurses for each part of a command, so all calls go before its innermost run.
        AUTO_FREE(uint64_t) innermost = anchors_of_runs(
            loop, &(struct trace){walk_trace(walk, thread)->frames, END_NO_RULE}, 1);
        VECTOR_EACH (call, &stack.calls)
            call->shown.anchor = *innermost;
        // A call is on the stack a moment before its first command, and after its last.
        if (stack.calls.count && thread->syscall.number == NO_SYSCALL)
            stack.calls.items->shown.is_inferred = true;
        walk->is_torn |= stack.is_broken && thread->state == THREAD_RUNNING;
        script_stack_add(&stack, loop, walk, &found);
    }
    walk_check_scripts(walk, loop, "bash");
}

static void destroy(void *state)
{
    arena_free(&((struct bash *)state)->names);
    free(state);
}

const struct runtime bash_runtime = {
    .info = {.labels = LIST(BASH_LABEL),
             .modules = LIST("bash"),
             .interpreters = LIST("execute_command_internal")},
    .load = bash_load,
    .facts_size = sizeof(struct bash_build),
    .detect = detect,
    .steps = {.gather = gather, .describe = describe, .follows_pointers = true},
    .has_threads = true,
    .destroy = destroy,
};
