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
    if (wait->class == WAIT_LOCK || (wait->class == WAIT_TIME && wait->holder_count) ||
        (wait_has(wait, WAIT_STALLED) && (is_own || !wait_has(wait, WAIT_ASKS))))
        return RELEVANCE_BLOCKED;
    if (!is_own)
        return RELEVANCE_HOUSEKEEPING;
    const struct syscall_info *call = syscall_info_named(wait->syscall);
    if (call->flags & (CALL_WRITES | CALL_CONNECTS))
        return RELEVANCE_BLOCKED;
    bool is_polling = call->decoder == DECODE_POLL || call->decoder == DECODE_SELECT;
    if (wait_has(wait, WAIT_ASKS))
        return RELEVANCE_WAITING;
    return wait->class == WAIT_TIME || awaits_events(wait) || (is_polling && wait_is_timed(wait))
               ? RELEVANCE_IDLE
               : RELEVANCE_WAITING;
}

/* Then its main thread is only one of those that run them. An event loop says what they await. */
static bool has_stackful_fibers(const struct report_process *process)
{
    VECTOR_EACH (fiber, &process->fibers)
        if (fiber->wait)
            return !same_string(fiber->wait->kind, AWAIT_KIND);
    return process->fibers.count;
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
    return is_main && !has_stackful_fibers(process) ? MIN(relevance, RELEVANCE_IDLE) : relevance;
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

/* A task of either kind, for ranking. */
struct ranked {
    enum relevance *relevance;
    const struct report_stack *stack;
    const struct wait *wait;
    int64_t waited;
};

static struct ranked ranked_at(struct report_process *process, size_t index)
{
    if (index < process->threads.count) {
        struct report_thread *thread = &process->threads.items[index];
        return (struct ranked){&thread->relevance, report_stack_at(process, thread->stack),
                               thread->wait, thread_waited(thread)};
    }
    struct task *fiber = &process->fibers.items[index - process->threads.count];
    return (struct ranked){&fiber->relevance, report_stack_at(process, fiber->stack), fiber->wait,
                           fiber_waited(fiber)};
}

static bool is_in_own_code(const struct report_stack *stack)
{
    const struct report_frame *own = stack ? first_own_frame(stack, stack->frames.items) : NULL;
    return own && own->role == FRAME_OWN;
}

/* Whether it may be serving a client that has waited this long. */
static bool may_serve(struct ranked task, int64_t longest)
{
    return *task.relevance >= RELEVANCE_BLOCKED && *task.relevance <= RELEVANCE_WAITING &&
           task.stack && task.stack->has_own_frames && task.waited - SLOW_ANSWER <= longest;
}

/*
 * Where clients wait, the tasks that serve them are blocked, and the others that wait are idle.
 * Those in the middle of a request are the deepest in the program's code, with all in the same
 * function.
 */
static void rank_by_demand(struct report_process *process)
{
    const struct traffic *traffic = &process->traffic;
    size_t count = process->threads.count + process->fibers.count, best_score = 0;
    int64_t longest = traffic->unanswered.count                    ? traffic->unanswered.longest
                      : traffic->unaccepted.longest >= SLOW_ANSWER ? INT64_MAX
                                                                   : 0;
    const struct report_frame *place = NULL;
    AUTO_FREE(bool) is_scored = xcalloc(process->stacks.count + 1, sizeof(bool));
    for (size_t i = 0; longest >= SLOW_ANSWER && i < count; i++) {
        struct ranked task = ranked_at(process, i);
        if (!may_serve(task, longest) || is_scored[task.stack - process->stacks.items])
            continue;
        is_scored[task.stack - process->stacks.items] = true;
        size_t score = (size_t)is_in_own_code(task.stack) << 41 |
                       (size_t)(*task.relevance == RELEVANCE_BLOCKED) << 40 |
                       depth_in_code(task.stack);
        place = score > best_score ? telling_frame(task.stack) : place;
        best_score = MAX(best_score, score);
    }
    for (size_t i = 0; place && i < count; i++) {
        struct ranked task = ranked_at(process, i);
        if (*task.relevance == RELEVANCE_WAITING)
            *task.relevance =
                may_serve(task, longest) &&
                        same_string(telling_frame(task.stack)->function, place->function)
                    ? RELEVANCE_BLOCKED
                    : RELEVANCE_IDLE;
    }
}

/* Beside tasks in the program's own code, one that only waits inside a library is the library's. */
static void demote_library_tasks(struct report *report)
{
    bool any_in_own_code = false;
    for (int pass = 0; pass < 1 + any_in_own_code; pass++) {
        VECTOR_EACH (process, &report->processes) {
            for (size_t i = 0; i < process->threads.count + process->fibers.count; i++) {
                struct ranked task = ranked_at(process, i);
                if (!pass)
                    any_in_own_code = any_in_own_code || (*task.relevance <= RELEVANCE_WAITING &&
                                                          is_in_own_code(task.stack));
                else if ((*task.relevance == RELEVANCE_WAITING ||
                          (*task.relevance == RELEVANCE_BLOCKED && task.wait &&
                           wait_has(task.wait, WAIT_ASKS) && awaits_events(task.wait))) &&
                         task.stack && !is_in_own_code(task.stack))
                    *task.relevance = RELEVANCE_IDLE;
            }
        }
    }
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
        for (size_t i = first; i < finding->task_count && !finding_is_harmless(finding); i++) {
            const struct task_ref *task = &finding->tasks[i];
            key_map_put(&marks, task_key(task->pid, task->tid, task->fiber), RELEVANCE_CAUSE);
        }
        for (size_t i = 0; finding->pool && i < finding->blocked_count; i++) {
            const struct task_ref *task = &finding->blocked[i];
            if (!key_map_find(&marks, task_key(task->pid, task->tid, task->fiber)))
                key_map_put(&marks, task_key(task->pid, task->tid, task->fiber), RELEVANCE_BLOCKED);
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
        rank_by_demand(process);
    }
    demote_library_tasks(report);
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
