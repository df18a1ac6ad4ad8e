#include "diagnose/progress/reasons.h"

#include "arch/syscalls.h"
#include "report/frame_roles.h"
#include "report/relevance.h"

/* The program has called a library, which has yet to return. */
static bool is_inside_library(const struct report_stack *stack)
{
    const struct report_frame *own = first_own_frame(stack, stack->frames.items);
    for (const struct report_frame *frame = stack->frames.items; own && frame < own; frame++)
        if (frame->role == FRAME_LIBRARY)
            return true;
    return false;
}

static enum reason reason_of(const struct task_view *view, enum motion motion)
{
    const struct wait *wait = view->wait;
    bool is_own = view->stack && view->stack->has_own_frames;
    if (motion == MOTION_SPINNING)
        return thread_activity(view->process, view->thread) == RELEVANCE_HOUSEKEEPING
                   ? REASON_IDLE
                   : REASON_SPINS;
    if (view->thread &&
        (view->thread->state == THREAD_UNINTERRUPTIBLE || thread_is_halted(view->thread->state)))
        return REASON_BLOCKED;
    if (!wait)
        return is_own ? REASON_WAITS : REASON_IDLE;
    if (wait->class == WAIT_LOCK || (wait->class == WAIT_TIME && wait->holder_count))
        return REASON_BLOCKED;
    unsigned call = syscall_info_named(wait->syscall)->flags;
    if (wait->unanswered && !(view->thread && view->thread->holds_up_loop))
        return REASON_ASKED;
    if (wait_has(wait, WAIT_ASKS))
        return !is_own                                              ? REASON_IDLE
               : call & CALL_WRITES || wait_has(wait, WAIT_STALLED) ? REASON_ASKED
                                                                    : REASON_MAY_ASK;
    // Fibers are cheap, so programs leave some waiting on purpose.
    if (view->thread && (wait_has(wait, WAIT_STALLED) || call & (CALL_WRITES | CALL_CONNECTS)))
        return REASON_BLOCKED;
    if (!is_own || wait_has(wait, WAIT_IDLE) || call & CALL_AWAITS_EVENTS)
        return REASON_IDLE;
    return wait->class != WAIT_TIME         ? REASON_WAITS
           : is_inside_library(view->stack) ? REASON_MAY_ASK
                                            : REASON_NAPS;
}

static struct suspect suspect_at(const struct report_process *process, int index,
                                 const struct history *history, size_t task)
{
    struct task_view view = task_view_at(process, task);
    struct suspect suspect = {{index, process->pid, view.thread ? view.thread->tid : 0,
                               view.thread ? NULL : view.fiber->id},
                              view,
                              &history->tasks.items[task]};
    int64_t waited = suspect.history->motion == MOTION_SPINNING ? 0 : task_waited(&view);
    suspect.lasted =
        MAX(history->time - suspect.history->since, suspect.history->was_excused ? 0 : waited);
    return suspect;
}

/* Threads that only yield to each other spend most of their time in the kernel. */
static bool computes(const struct task_history *task)
{
    return task->motion == MOTION_SPINNING && task->used_in_kernel < task->used / 2 &&
           !task->takes_turns;
}

/* Threads that work through many functions, side by side, have been given shares of a job. */
static bool computes_in_parallel(const struct history *history)
{
    size_t count = 0;
    bool any_varied = false;
    VECTOR_EACH (task, &history->tasks) {
        count += computes(task);
        any_varied |= computes(task) && task->loop.has_varied;
    }
    return count > 1 && any_varied && !history->traffic.unanswered.count;
}

void find_suspects(const struct report *report, int index, const struct history *history,
                   struct suspects *suspects)
{
    const struct report_process *process = &report->processes.items[index];
    struct key_map takes_turns = {0};
    bool is_parallel = computes_in_parallel(history);
    for (size_t i = 0; i < history->tasks.count; i++) {
        const struct task_history *task = &history->tasks.items[i];
        if (task->motion == MOTION_UNKNOWN || task->motion == MOTION_PROGRESS)
            continue;
        struct suspect suspect = suspect_at(process, index, history, i);
        const struct wait *wait = suspect.view.wait;
        suspect.reason = suspect.lasted ? reason_of(&suspect.view, task->motion) : REASON_IDLE;
        if (suspect.reason == REASON_SPINS && is_parallel && computes(task))
            suspect.reason = REASON_WAITS;
        if (suspect.reason == REASON_SPINS && task->used < LEAST_SPIN) {
            suspects->is_undecided = true;
            continue;
        }
        struct key queue = KEY((uintptr_t)suspect.view.stack, wait ? wait->address : 0);
        if (suspect.reason == REASON_BLOCKED && !key_map_find(&takes_turns, queue))
            key_map_put(&takes_turns, queue,
                        waits_for_its_turn(report, process, wait, suspect.view.stack));
        if (suspect.reason == REASON_BLOCKED && *key_map_find(&takes_turns, queue))
            suspect.reason = REASON_WAITS;
        vector_push(&suspects->list, suspect);
    }
    key_map_free(&takes_turns);
}

const struct report_frame *suspect_loop(const struct suspect *suspect)
{
    const struct report_stack *stack = suspect->view.stack;
    if (suspect->history->motion != MOTION_SPINNING || !stack || !stack->frames.count)
        return NULL;
    return shared_frames_deepest(&suspect->history->loop, stack) ?: telling_frame(stack);
}
