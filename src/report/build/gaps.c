#include "report/build/gaps.h"

#include "report/describe.h"

static bool should_have_stack(const struct thread *thread)
{
    return thread->state != THREAD_ZOMBIE && !thread->kernel_worker &&
           thread->capture != CAPTURE_NO_STACK;
}

const char *why_thread_has_no_stack(const struct thread *thread)
{
    if (thread->kernel_worker)
        return "it is a worker that lives in the kernel";
    if (!should_have_stack(thread) || thread->capture == CAPTURE_ENDED)
        return "it has exited";
    if (thread->capture == CAPTURE_RUNNING && thread->state != THREAD_RUNNING)
        return "this kernel does not show where a thread sleeps; --stop all stops it, which the "
               "process may notice";
    if (thread->capture == CAPTURE_RUNNING)
        return thread->tracer ? "it was running, and another debugger kept us from stopping it"
                              : "it was running, and could not be caught between two calls; allow "
                                "perf events (CAP_PERFMON), or use --stop all, which the process "
                                "may notice";
    if (thread->capture == CAPTURE_NOT_REACHED)
        return "time ran out before its registers were read";
    return "time ran out before its stack was walked";
}

static void warn_of_missing_stacks(struct report_process *process, const struct snapshot *snapshot)
{
    size_t missing = 0;
    const struct report_thread *first = NULL;
    for (size_t i = 0; i < process->threads.count; i++) {
        const struct report_thread *thread = &process->threads.items[i];
        if (thread->stack != NO_STACK || !should_have_stack(&snapshot->threads.items[i]))
            continue;
        first = first ? first : thread;
        missing++;
    }
    struct warnings *warnings = &process->warnings;
    if (missing == 1)
        warnings_add(warnings, WARNING_INCOMPLETE, "no_registers", "thread %d has no stack: %s",
                     first->tid, first->why);
    else if (missing)
        warnings_add(warnings, WARNING_INCOMPLETE, "no_registers",
                     "%zu threads have no stack. The first is %d: %s", missing, first->tid,
                     first->why);
}

static void warn_of_incomplete_stacks(struct report_process *process)
{
    size_t count[END_UNKNOWN + 1] = {0};
    VECTOR_EACH (stack, &process->stacks)
        count[stack->end]++;
    for (enum stack_end end = END_OUTERMOST + 1; end <= END_UNKNOWN; end++)
        if (count[end])
            warnings_add(&process->warnings, WARNING_INCOMPLETE, "stack_incomplete",
                         "%zu %s %s: %s", count[end], count[end] == 1 ? "stack" : "distinct stacks",
                         stack_end_verb(end, count[end] != 1), stack_end_reason(end));
}

static void warn_of_unknown_ids(struct report_process *process, const struct snapshot *snapshot)
{
    if (!snapshot->threads.count || snapshot->threads.items->inner_tid)
        return;
    warnings_add(&process->warnings, WARNING_NOTE, "inner_ids_unknown",
                 "this kernel does not tell the IDs that threads have inside their PID namespace, "
                 "so locks have no holders; run stackdump in that namespace");
}

void warn_of_gaps(struct report_process *process, const struct snapshot *snapshot)
{
    warn_of_unknown_ids(process, snapshot);
    warn_of_missing_stacks(process, snapshot);
    warn_of_incomplete_stacks(process);
}
