#include "report/relevance.h"

#include "arch/syscalls.h"
#include "report/finding_types.h"
#include "report/frame_roles.h"
#include "report/shared_frames.h"

#define MOST_READERS 4
#define FRAMES_OF_A_LOOP 3
#define FRAMES_OF_A_JOB 6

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
    if (wait->class == WAIT_LOCK || wait_has(wait, WAIT_STALLED))
        return RELEVANCE_BLOCKED;
    if (!is_own)
        return RELEVANCE_HOUSEKEEPING;
    if (stack->takes_a_lock || (stack->is_mid_job && wait->address) ||
        (wait->class == WAIT_TIME && stack->retries))
        return RELEVANCE_BLOCKED;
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
static bool holder_awaits_work(const struct wait *wait, const struct report_stack *holders,
                               const struct report_stack *waiters)
{
    if (!wait || !holders || wait_has(wait, WAIT_STALLED) || holders->takes_a_lock)
        return false;
    const struct report_frame *own =
        waiters ? first_own_frame(waiters, waiters->frames.items) : NULL;
    bool takes_jobs =
        (wait->class == WAIT_EVENT && wait->address) ||
        (same_string(wait->kind, "pipe") && syscall_info_named(wait->syscall)->flags & CALL_READS);
    return awaits_events(wait) || (takes_jobs && own && has_function(holders, own));
}

bool waits_for_its_turn(const struct report *report, const struct wait *wait,
                        const struct report_stack *stack)
{
    const struct holder *holder =
        wait && wait->class == WAIT_LOCK && wait->holder_count == 1 ? wait->holders : NULL;
    for (size_t i = 0; holder && i < report->processes.count; i++) {
        const struct report_process *process = &report->processes.items[i];
        if (process->pid != holder->pid)
            continue;
        VECTOR_EACH (thread, &process->threads)
            if (thread->tid == holder->tid)
                return holder_awaits_work(thread->wait, report_stack_at(process, thread->stack),
                                          stack);
        VECTOR_EACH (fiber, &process->fibers)
            if (holder->fiber && same_string(fiber->id, holder->fiber))
                return holder_awaits_work(fiber->wait, report_stack_at(process, fiber->stack),
                                          stack);
    }
    return false;
}

/* How many of the program's frames the stack has beyond those that it shares with the other. */
static size_t depth_beyond(const struct report_stack *stack, const struct report_stack *other)
{
    AUTO_OWNER(struct shared_frames, list) shared = {0};
    shared_frames_add(&shared, other);
    shared_frames_add(&shared, stack);
    size_t depth = 0, in_common = 0, count = stack->frames.count;
    for (size_t i = 0; i < count; i++)
        *(i + shared.list.count < count ? &depth : &in_common) +=
            stack->frames.items[i].role == FRAME_OWN && stack->frames.items[i].pc &&
            !stack->frames.items[i].inlined && !stack->frames.items[i].origin;
    return in_common >= FRAMES_OF_A_LOOP ? depth : 0;
}

void mark_unfinished_jobs(struct report_process *process)
{
    const struct report_stack *readers[MOST_READERS];
    size_t count = 0;
    VECTOR_EACH (thread, &process->threads) {
        const struct report_stack *stack = report_stack_at(process, thread->stack);
        bool is_new = stack && count < MOST_READERS && thread->wait &&
                      thread->wait->class == WAIT_PEER && !wait_has(thread->wait, WAIT_STALLED) &&
                      thread->tid != process->pid &&
                      !(syscall_info_named(thread->wait->syscall)->flags &
                        (CALL_AWAITS_EVENTS | CALL_WRITES));
        for (size_t i = 0; is_new && i < count; i++)
            is_new = readers[i] != stack;
        if (is_new)
            readers[count++] = stack;
    }
    VECTOR_EACH (thread, &process->threads) {
        struct report_stack *stack =
            thread->stack == NO_STACK ? NULL : &process->stacks.items[thread->stack];
        for (size_t i = 0;
             stack && thread->wait && thread->wait->address && !stack->is_mid_job && i < count; i++)
            stack->is_mid_job = depth_beyond(stack, readers[i]) >= FRAMES_OF_A_JOB;
    }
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
        mark_unfinished_jobs(process);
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
