#include "diagnose/progress/history.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/finding_types.h"
#include "report/frame_roles.h"

/* A thread that blocks for each such piece of CPU time takes turns with others, or with a device.
 */
#define WORK_TIME (20 * MILLISECOND)
/* An interpreter passes its lock on every 5 ms at most, so more sleeps than this are others. */
#define LEAST_TURN MILLISECOND
/* One that only retries uses less of a CPU than this. */
#define RETRY_SHARE 0.05
/* The kernel samples where CPU time goes, so one that makes no calls is charged a little too. */
#define STRAY_KERNEL_SHARE 0.01
#define STRAY_KERNEL_TIME (10 * MILLISECOND)

/* One dump against the one before it. */
struct comparison {
    const struct history *earlier;
    struct history now;
    const struct report_process *process;
    VECTOR(uint64_t) places; /* by stack */
    struct hash_map gone;    /* by queue: how many of its tasks have not been seen in it again */
};

static struct task_history *find_task(const struct history *history, struct key key)
{
    const uint64_t *index = key_map_find(&history->by_key, key);
    return index ? &history->tasks.items[*index] : NULL;
}

static uint64_t hash_stack(const struct report_stack *stack)
{
    uint64_t hash = 1;
    VECTOR_EACH (frame, &stack->frames) {
        // Inlined frames come and go with the debug files.
        if (!frame->pc)
            hash = hash_string(hash_mix(hash, frame->line), frame->function);
        else if (!frame->inlined)
            hash = hash_mix(hash, frame->pc);
        if (frame->repeat_times)
            hash = hash_mix(hash, frame->repeat_times);
    }
    return stack->frames.count ? hash : 0;
}

static uint64_t place_at(const struct comparison *comparison, int stack)
{
    return stack == NO_STACK ? 0 : comparison->places.items[stack];
}

static uint64_t queue_of(uint64_t place, const struct wait *wait)
{
    if (!wait || wait->class != WAIT_LOCK)
        return 0;
    uint64_t queue = hash_mix(place, wait->address);
    return wait->holder_count
               ? hash_string(hash_mix(queue, (uint64_t)wait->holders->tid), wait->holders->fiber)
               : queue;
}

static bool polls_for_lock(const struct report_thread *thread)
{
    return thread->wait && thread->wait->class == WAIT_LOCK && wait_has(thread->wait, WAIT_POLLS);
}

/* What it was doing at the last dump. A fiber takes that along when it moves to another thread. */
static struct task_history *earlier_run(const struct comparison *comparison,
                                        const struct report_thread *thread,
                                        struct task_history *was)
{
    if (thread->fiber == NO_FIBER || !comparison->earlier->has_fibers)
        return was;
    const struct task_history *fiber = find_task(
        comparison->earlier, task_key(0, 0, comparison->process->fibers.items[thread->fiber].id));
    if (!fiber || !fiber->running)
        return NULL;
    return fiber->tid ? find_task(comparison->earlier, task_key(0, fiber->tid, NULL)) : was;
}

/* Nothing here depends on how much of a CPU it gets, so it holds on a loaded machine too. */
static enum motion running_motion(const struct comparison *comparison,
                                  const struct task_history *was, const struct task_history *run,
                                  struct task_history *now)
{
    const struct thread_counters *from = &was->after, *to = &now->after;
    if (!run || !run->running || comparison->now.has_moved_bytes ||
        run->holds_up_loop != now->holds_up_loop)
        return MOTION_PROGRESS;
    int64_t used = (int64_t)(to->cpu_ns - from->cpu_ns);
    bool is_counted = from->has_work && to->has_work;
    // An interpreter's threads block for its lock, and our own stops count as sleeps too.
    bool has_excuse = run != was || run->takes_turns || now->takes_turns;
    int64_t most_sleeps = has_excuse ? comparison->now.interval / LEAST_TURN : used / WORK_TIME;
    if (is_counted && (to->io_bytes != from->io_bytes ||
                       (run == was && to->sleeps - from->sleeps > (uint64_t)most_sleeps + 2)))
        return MOTION_PROGRESS;
    bool goes_on = run->motion == MOTION_SPINNING;
    now->used = (goes_on ? run->used : 0) + used;
    now->used_in_kernel = (goes_on ? run->used_in_kernel : 0) +
                          (is_counted ? (int64_t)(to->system_ns - from->system_ns) : 0);
    bool makes_calls = now->used_in_kernel >
                       MAX(STRAY_KERNEL_TIME, (int64_t)(STRAY_KERNEL_SHARE * (double)now->used));
    const struct traffic *traffic = &comparison->process->traffic;
    // A worker that is caught between two clients each time has no connection to show its work.
    bool is_between_clients =
        traffic->first_in_line != comparison->earlier->traffic.first_in_line &&
        !traffic->unanswered.count && !traffic->unread.count && !traffic->uncertain.count;
    return (!is_counted && !has_excuse) ||
                   (makes_calls &&
                    (traffic->is_partial || !traffic->is_known || is_between_clients))
               ? MOTION_UNKNOWN
               : MOTION_SPINNING;
}

/* Then others unlock its mutexes, or nobody does, and being their holder means little. */
static bool waits_for_own_lock(const struct report_process *process, pid_t tid)
{
    VECTOR_EACH (thread, &process->threads)
        if (thread->tid == tid)
            return thread->wait && thread->wait->holder_count && thread->wait->holders->tid == tid;
    return false;
}

static enum motion thread_motion(const struct comparison *comparison,
                                 const struct task_history *was, const struct task_history *run,
                                 struct task_history *now, const struct report_thread *thread)
{
    bool is_in_place = now->place == was->place;
    bool runs = thread->state == THREAD_RUNNING && !polls_for_lock(thread);
    if (!now->place && thread->state != THREAD_UNINTERRUPTIBLE && !runs)
        return MOTION_UNKNOWN;
    if (!was->after.known || !thread->before.known)
        return !now->running && !was->running && thread->consistent && is_in_place ? MOTION_RESTING
                                                                                   : MOTION_UNKNOWN;
    if (!runs && was->after.cpu_ns == thread->before.cpu_ns &&
        was->after.switches == thread->before.switches && is_in_place)
        return was->motion == MOTION_RETRYING ? MOTION_RETRYING : MOTION_STILL;
    double share = ((double)thread->before.cpu_ns - (double)was->after.cpu_ns) /
                   (double)comparison->now.interval;
    if (runs || (now->running && share >= RETRY_SHARE))
        return running_motion(comparison, was, run, now);
    const struct wait *wait = thread->wait;
    // With the same other holder as before, it has not had the lock, whatever woke it.
    bool wakes_by_itself =
        wait && (wait_is_timed(wait) || wait_has(wait, WAIT_POLLS) ||
                 (now->queue && wait->holder_count && !wait->holders->any_thread &&
                  wait->holders->tid != thread->tid &&
                  !waits_for_own_lock(comparison->process, wait->holders->tid)));
    return is_in_place && wakes_by_itself && share < RETRY_SHARE ? MOTION_RETRYING
                                                                 : MOTION_PROGRESS;
}

static enum motion fiber_motion(const struct task_history *was, const struct task_history *now,
                                const struct task *fiber)
{
    if (fiber->state != FIBER_PARKED || !fiber->certain || !now->place)
        return MOTION_UNKNOWN;
    return !was->running && now->place == was->place && now->sp == was->sp ? MOTION_RESTING
                                                                           : MOTION_PROGRESS;
}

/* A reader that is at work on what it has read will come back for more. */
static bool writes_to_busy_reader(const struct wait *wait)
{
    for (size_t i = 0; wait && i < wait->holder_count; i++)
        if (wait->holders[i].running)
            return true;
    return false;
}

static void record(struct comparison *comparison, struct key key, const struct task_history *was,
                   struct task_history task)
{
    bool goes_on = was && (was->motion == task.motion ||
                           (was->motion == MOTION_STILL && task.motion == MOTION_RETRYING));
    task.since = task.was_excused ? comparison->now.time
                 : goes_on        ? was->since
                                  : comparison->earlier->time;
    task.was_excused |= was && was->was_excused && (goes_on || was->motion == MOTION_UNKNOWN);
    uint64_t *gone =
        was && was->queue == task.queue ? hash_map_find(&comparison->gone, task.queue) : NULL;
    if (gone)
        --*gone;
    key_map_put(&comparison->now.by_key, key, comparison->now.tasks.count);
    vector_push(&comparison->now.tasks, task);
}

static void add_thread(struct comparison *comparison, const struct report_thread *thread,
                       bool is_contended)
{
    struct key key = task_key(0, thread->tid, NULL);
    struct task_history *was = find_task(comparison->earlier, key);
    const struct report_stack *stack = report_stack_at(comparison->process, thread->stack);
    // Outer frames stay the same however much gets done inside them.
    if (stack && stack->end == END_OUTER_ONLY)
        stack = NULL;
    struct task_history task = {
        .place = stack ? place_at(comparison, thread->stack) : 0,
        .was_excused = writes_to_busy_reader(thread->wait),
        .running = thread->state == THREAD_RUNNING || polls_for_lock(thread),
        .after = thread->after,
        .holds_up_loop = thread->holds_up_loop,
        .takes_turns = polls_for_lock(thread) || (thread->runtime && is_contended)};
    task.queue = queue_of(task.place, thread->wait);
    struct task_history *run = task.running ? earlier_run(comparison, thread, was) : was;
    task.motion = was ? thread_motion(comparison, was, run, &task, thread) : MOTION_UNKNOWN;
    if (run && task.motion == MOTION_SPINNING) {
        task.takes_turns |= run->takes_turns;
        task.loop = run->loop;
        run->loop = (struct shared_frames){0};
    }
    task.loop.has_varied |= run && run->loop.has_varied;
    if (task.running && stack)
        shared_frames_add(&task.loop, stack);
    comparison->now.has_worked |=
        task.motion == MOTION_PROGRESS && (!stack || stack->has_own_frames);
    record(comparison, key, task.motion == MOTION_SPINNING ? run : was, task);
}

static void add_fiber(struct comparison *comparison, const struct task *fiber)
{
    struct key key = task_key(0, 0, fiber->id);
    const struct task_history *was = fiber->id ? find_task(comparison->earlier, key) : NULL;
    struct task_history task = {
        .place = place_at(comparison, fiber->stack),
        .running = fiber->state != FIBER_PARKED,
        .sp = fiber->sp,
        .tid = fiber->state == FIBER_RUNNING ? fiber->tid : 0,
    };
    task.queue = queue_of(task.place, fiber->wait);
    task.motion = was ? fiber_motion(was, &task, fiber) : MOTION_UNKNOWN;
    record(comparison, key, was, task);
}

/* One that waits for the interpreter's lock is often caught awake, looking for it. */
static bool has_contended_interpreter(const struct report_process *process)
{
    size_t holders = 0, active = 0;
    VECTOR_EACH (thread, &process->threads) {
        holders += thread->global_lock != NULL;
        active += thread->runtime && (thread->state == THREAD_RUNNING || polls_for_lock(thread));
    }
    return holders && active > 1;
}

static void count_queues(struct comparison *comparison)
{
    VECTOR_EACH (task, &comparison->earlier->tasks) {
        const uint64_t *count = hash_map_find(&comparison->gone, task->queue);
        if (task->queue)
            hash_map_put(&comparison->gone, task->queue, count ? *count + 1 : 1);
    }
}

/* At a busy lock a task can be found waiting every time. Others that come and go give it away. */
static void clear_moving_queues(struct comparison *comparison)
{
    VECTOR_EACH (task, &comparison->now.tasks) {
        const uint64_t *gone = hash_map_find(&comparison->gone, task->queue);
        if (task->queue && (!gone || *gone) &&
            (task->motion == MOTION_RESTING || task->motion == MOTION_RETRYING))
            task->motion = MOTION_PROGRESS;
    }
    hash_map_free(&comparison->gone);
}

/* A new request is no progress, but a longer one is, as in an upload. */
static bool has_served(const struct history *earlier, const struct history *now)
{
    const struct traffic *was = &earlier->traffic, *is = &now->traffic;
    return !was->is_known || !is->is_known ||
           (is->has_answered && is->since_answer < now->interval) ||
           (is->received != was->received && is->unanswered.count == was->unanswered.count) ||
           (was->unaccepted.count && is->first_in_line != was->first_in_line) ||
           is->unaccepted.count < was->unaccepted.count ||
           (is->has_unix_clients && now->has_worked);
}

void history_add(struct history *history, const struct report_process *process)
{
    // The clock was set back, so no duration would be true.
    if (process->time < history->time)
        history_free(history);

    struct comparison comparison = {.earlier = history,
                                    .now = {process->time,
                                            history->time ? process->time - history->time : 0,
                                            .traffic = process->traffic},
                                    .process = process};
    struct history *now = &comparison.now;
    now->has_fibers = process->fibers.count;
    now->has_moved_bytes = now->traffic.fingerprint != history->traffic.fingerprint;
    count_queues(&comparison);
    bool is_contended = has_contended_interpreter(process);
    vector_reserve(&comparison.places, process->stacks.count);
    VECTOR_EACH (stack, &process->stacks)
        vector_push(&comparison.places, hash_stack(stack));
    VECTOR_EACH (thread, &process->threads)
        add_thread(&comparison, thread, is_contended);
    VECTOR_EACH (fiber, &process->fibers)
        add_fiber(&comparison, fiber);
    clear_moving_queues(&comparison);
    bool serves = has_served(history, now);
    now->last_served = serves ? now->time : history->last_served;
    now->was_seen_serving = history->was_seen_serving || (serves && now->interval);
    vector_free(&comparison.places);
    now->conditions = history->conditions;
    history->conditions = (struct hash_map){0};
    history_free(history);
    *history = comparison.now;
}

void history_recall(struct history *history, const struct finding *finding, int process_index)
{
    if (finding->duration <= 0 || finding->duration > history->time ||
        same_string(finding->motion, "awake"))
        return;
    enum motion motion = same_string(finding->motion, "spinning")   ? MOTION_SPINNING
                         : same_string(finding->motion, "retrying") ? MOTION_RETRYING
                         : finding->certain                         ? MOTION_STILL
                                                                    : MOTION_RESTING;
    int64_t since = history->time - finding->duration;
    for (const struct task_ref *ref = finding->tasks; ref < finding->tasks + finding->task_count;
         ref++) {
        struct task_history *task = find_task(history, task_key(0, ref->tid, ref->fiber));
        if (ref->process != process_index || !task)
            continue;
        task->since = task->motion == motion ? MIN(task->since, since) : since;
        task->motion = motion;
        task->used = motion == MOTION_SPINNING ? MAX(task->used, LEAST_SPIN) : 0;
    }
}

int64_t history_time_without_progress(const struct history *history, pid_t tid, const char *fiber)
{
    const struct task_history *task = find_task(history, task_key(0, tid, fiber));
    return task && task->motion != MOTION_UNKNOWN && task->motion != MOTION_PROGRESS
               ? history->time - task->since
               : 0;
}

/* A pool is as stuck as the last of its members to get anywhere. */
static int64_t time_of_members(const struct history *history, const struct finding *finding,
                               int process_index)
{
    int64_t least = INT64_MAX;
    for (size_t i = 0; !finding->stall && i < finding->task_count; i++) {
        const struct task_ref *task = &finding->tasks[i];
        if (task->process == process_index)
            least = MIN(least, history_time_without_progress(history, task->tid, task->fiber));
    }
    return least;
}

void history_time_conditions(struct history *history, struct report *report, int process_index)
{
    struct hash_map seen = {0};
    VECTOR_EACH (finding, &report->findings) {
        const struct task_ref *first = finding_first_task(finding);
        if (!finding_is(finding, IS_CONDITION) || !first || first->process != process_index)
            continue;
        uint64_t key = hash_string(hash_string(finding->kind, finding->stall),
                                   finding->pool ? finding->pool->name : NULL);
        const uint64_t *earlier = hash_map_find(&history->conditions, key);
        int64_t since =
            MIN(earlier ? (int64_t)*earlier : INT64_MAX, history->time - finding->duration);
        hash_map_put(&seen, key, (uint64_t)since);
        finding->duration =
            MAX(finding->duration,
                MIN(history->time - since, time_of_members(history, finding, process_index)));
    }
    hash_map_free(&history->conditions);
    history->conditions = seen;
}

void history_free(struct history *history)
{
    VECTOR_EACH (task, &history->tasks)
        vector_free(&task->loop.list);
    vector_free(&history->tasks);
    key_map_free(&history->by_key);
    hash_map_free(&history->conditions);
    *history = (struct history){0};
}
