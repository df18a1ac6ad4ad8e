#include "report/relevance.h"

#include "arch/syscalls.h"
#include "report/finding_types.h"
#include "report/frame_roles.h"
#include "report/shared_frames.h"

static bool awaits_events(const struct wait *wait)
{
    const struct syscall_info *call = syscall_info_named(wait->syscall);
    return wait_has(wait, WAIT_IDLE) || call->flags & CALL_AWAITS_EVENTS;
}

static enum relevance by_wait(const struct wait *wait, const struct report_stack *stack)
{
    bool is_own = stack && stack->has_own_frames;
    if (!wait)
        return is_own ? RELEVANCE_WAITING : RELEVANCE_HOUSEKEEPING;
    if (wait->class == WAIT_LOCK ||
        (wait_has(wait, WAIT_STALLED) && (is_own || !wait_has(wait, WAIT_ASKS))))
        return RELEVANCE_BLOCKED;
    if (!is_own)
        return RELEVANCE_HOUSEKEEPING;
    const struct syscall_info *call = syscall_info_named(wait->syscall);
    if (call->flags & (CALL_WRITES | CALL_CONNECTS))
        return RELEVANCE_BLOCKED;
    bool is_polling = call->decoder == DECODE_POLL || call->decoder == DECODE_SELECT;
    return wait->class == WAIT_TIME || awaits_events(wait) || (is_polling && wait_is_timed(wait))
               ? RELEVANCE_IDLE
               : RELEVANCE_WAITING;
}

enum relevance thread_activity(const struct report_process *process,
                               const struct report_thread *thread)
{
    const struct report_stack *stack = report_stack_at(process, thread->stack);
    bool is_main = thread->tid == process->pid;
    if (thread->state == THREAD_ZOMBIE)
        return RELEVANCE_IDLE;
    if (thread->state == THREAD_UNINTERRUPTIBLE || thread_is_halted(thread->state))
        return RELEVANCE_BLOCKED;
    if (thread->state == THREAD_RUNNING && !(thread->wait && wait_has(thread->wait, WAIT_POLLS)))
        return is_main || !stack || stack->has_own_frames ? RELEVANCE_RUNNING
                                                          : RELEVANCE_HOUSEKEEPING;
    if (!stack && !thread->wait && !thread->consistent)
        return RELEVANCE_WAITING;
    if (is_main && traffic_is_engaged(&process->traffic))
        return RELEVANCE_BLOCKED;
    enum relevance relevance = by_wait(thread->wait, stack);
    return is_main && !process->fibers.count ? MIN(relevance, RELEVANCE_IDLE) : relevance;
}

enum relevance fiber_activity(const struct report_process *process, const struct task *fiber)
{
    const struct report_stack *stack = report_stack_at(process, fiber->stack);
    if (fiber->state == FIBER_PARKED || fiber->wait)
        return by_wait(fiber->wait, stack);
    if (fiber->state != FIBER_RUNNING && fiber->state != FIBER_RUNNABLE)
        return RELEVANCE_IDLE;
    return !stack || stack->has_own_frames ? RELEVANCE_RUNNING : RELEVANCE_HOUSEKEEPING;
}

static bool has_function(const struct report_stack *stack, const struct report_frame *wanted)
{
    VECTOR_EACH (frame, &stack->frames)
        if (wanted->function ? same_string(frame->function, wanted->function)
                             : frame->pc - wanted->pc + 256 < 512)
            return true;
    return false;
}

/* A holder that waits for something else than events may be in the middle of a job. */
static bool awaits_work(const struct wait *wait, const struct report_stack *holders,
                        const struct report_stack *waiters, bool is_named)
{
    if (!wait || !holders || wait_has(wait, WAIT_STALLED))
        return false;
    const struct report_frame *own =
        waiters ? first_own_frame(waiters, waiters->frames.items) : NULL;
    bool takes_jobs =
        wait->class == WAIT_EVENT ||
        (wait->class == WAIT_PEER && syscall_info_named(wait->syscall)->flags & CALL_READS &&
         !wait_has(wait, WAIT_ASKS));
    // The program's function may have been inlined into the library's.
    bool is_same_place = own ? has_function(holders, own) : !holders->has_own_frames;
    return awaits_events(wait) ? is_named || is_same_place : takes_jobs && is_same_place;
}

/* Where the lock names no holder, any task that waits for work in the same function may be it. */
static bool may_hold(const struct wait *lock, pid_t pid, pid_t tid, const char *fiber)
{
    const struct holder *holder = lock->holders;
    return !lock->holder_count ||
           (holder->pid == pid &&
            (fiber ? same_string(holder->fiber, fiber) : holder->tid == tid && !holder->fiber));
}

bool waits_for_its_turn(const struct report *report, const struct report_process *own,
                        const struct wait *wait, const struct report_stack *stack)
{
    if (!wait || wait->class != WAIT_LOCK || wait->holder_count > 1)
        return false;
    VECTOR_EACH (process, &report->processes) {
        if (wait->holder_count ? process->pid != wait->holders->pid : process != own)
            continue;
        VECTOR_EACH (thread, &process->threads)
            if (may_hold(wait, process->pid, thread->tid, NULL) &&
                awaits_work(thread->wait, report_stack_at(process, thread->stack), stack,
                            wait->holder_count))
                return true;
        VECTOR_EACH (fiber, &process->fibers)
            if (may_hold(wait, process->pid, 0, fiber->id) &&
                awaits_work(fiber->wait, report_stack_at(process, fiber->stack), stack,
                            wait->holder_count))
                return true;
    }
    return false;
}

static void mark_holders(struct key_map *marks, const struct wait *wait)
{
    for (size_t i = 0; wait && wait->class == WAIT_LOCK && i < wait->holder_count; i++)
        key_map_put(marks,
                    task_key(wait->holders[i].pid, wait->holders[i].tid, wait->holders[i].fiber),
                    RELEVANCE_HOLDER);
}

static enum relevance marked_or(const struct key_map *marks, struct key key, enum relevance own)
{
    const uint64_t *mark = key_map_find(marks, key);
    return mark ? (enum relevance) * mark : own;
}

void report_rank_tasks(struct report *report)
{
    struct key_map marks = {0};
    VECTOR_EACH (process, &report->processes) {
        VECTOR_EACH (thread, &process->threads)
            mark_holders(&marks, thread->wait);
        VECTOR_EACH (fiber, &process->fibers)
            mark_holders(&marks, fiber->wait);
    }
    VECTOR_EACH (finding, &report->findings) {
        size_t first = finding_is(finding, ENDS_IN_CAUSE) ? MAX(finding->task_count, 1) - 1 : 0;
        for (size_t i = first; i < finding->task_count; i++) {
            const struct task_ref *task = &finding->tasks[i];
            key_map_put(&marks, task_key(task->pid, task->tid, task->fiber), RELEVANCE_CAUSE);
        }
    }
    VECTOR_EACH (process, &report->processes) {

        if (process->fatal_signal)
            key_map_put(&marks, task_key(process->pid, process->fatal_tid, NULL), RELEVANCE_CAUSE);
        VECTOR_EACH (fiber, &process->fibers)
            fiber->relevance = marked_or(&marks, task_key(process->pid, 0, fiber->id),
                                         fiber_activity(process, fiber));
        VECTOR_EACH (thread, &process->threads) {
            thread->relevance = marked_or(&marks, task_key(process->pid, thread->tid, NULL),
                                          thread_activity(process, thread));
            if (thread->fiber != NO_FIBER &&
                process->fibers.items[thread->fiber].relevance <= RELEVANCE_HOLDER)
                thread->relevance =
                    MIN(thread->relevance, process->fibers.items[thread->fiber].relevance);
        }
    }
    key_map_free(&marks);
}

enum relevance process_relevance(const struct report_process *process)
{
    enum relevance best = RELEVANCE_HOUSEKEEPING;
    VECTOR_EACH (thread, &process->threads)
        best = MIN(best, thread->relevance);
    VECTOR_EACH (fiber, &process->fibers)
        best = MIN(best, fiber->relevance);
    return best;
}
