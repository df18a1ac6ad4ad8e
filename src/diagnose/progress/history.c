#include "diagnose/progress/history.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/frame_roles.h"

#define BUSY_SHARE 0.25
#define BUSY_TURN (200 * MICROSECOND)
/* A thread that does a job blocks, or moves this many bytes, for each such piece of CPU time. */
#define WORK_TIME (20 * MILLISECOND)
#define SHORT_JOB (10 * MILLISECOND)
#define LONG_JOB (50 * MILLISECOND)
#define WORK_BYTES 100
/* One that only retries uses less of a CPU than this. */
#define RETRY_SHARE 0.05

/* One dump against the one before it. */
struct comparison {
    const struct history *earlier;
    struct history now;
    const struct report_process *process;
    VECTOR(uint64_t) places; /* by stack */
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

/*
 * On a loaded machine, a thread that often naps is often caught waiting for a CPU, and one that
 * spins gets a small share. The length of their turns still tells them apart.
 */
static bool was_busy(struct thread_counters from, struct thread_counters to, int64_t elapsed)
{
    double used = (double)to.cpu_ns - (double)from.cpu_ns;
    double turns = (double)to.switches - (double)from.switches + 1;
    return used > 0 && (used >= BUSY_SHARE * (double)elapsed || used >= BUSY_TURN * turns);
}

/* Our own stops count as sleeps, hence the allowance. */
static bool has_worked(struct thread_counters from, struct thread_counters to)
{
    uint64_t pieces = (to.cpu_ns - from.cpu_ns) / WORK_TIME;
    return to.sleeps - from.sleeps > pieces + 2 ||
           to.io_bytes - from.io_bytes > (pieces + 1) * WORK_BYTES;
}

static enum motion running_motion(const struct comparison *comparison,
                                  const struct task_history *was, const struct task_history *now,
                                  const struct report_thread *thread)
{
    const struct report_stack *stack = report_stack_at(comparison->process, thread->stack);
    if (!was->running ||
        !was_busy(was->after, thread->before, comparison->now.time - comparison->earlier->time))
        return MOTION_PROGRESS;
    if (was->after.has_work && thread->after.has_work) {
        if (has_worked(was->after, thread->after))
            return MOTION_PROGRESS;
        // On a loaded machine it may not have had the time for one job.
        double used = (double)(thread->after.cpu_ns - was->after.cpu_ns);
        double elapsed = (double)(comparison->now.time - comparison->earlier->time);
        bool had_time = used >= LONG_JOB || (used >= SHORT_JOB && used >= BUSY_SHARE * elapsed);
        return had_time || was->motion == MOTION_SPINNING ? MOTION_SPINNING : MOTION_UNKNOWN;
    }
    // A dump without those counters has only the innermost function of the program to go by.
    const struct report_frame *shared = shared_frames_deepest(&now->loop, stack);
    return shared && shared == (first_own_frame(stack, stack->frames.items) ?: stack->frames.items)
               ? MOTION_SPINNING
               : MOTION_PROGRESS;
}

static enum motion thread_motion(const struct comparison *comparison,
                                 const struct task_history *was, const struct task_history *now,
                                 const struct report_thread *thread)
{
    bool is_in_place = now->place == was->place;
    if (!now->place && thread->state != THREAD_UNINTERRUPTIBLE)
        return MOTION_UNKNOWN;
    if (!was->after.known || !thread->before.known)
        return !now->running && !was->running && thread->consistent && is_in_place ? MOTION_RESTING
                                                                                   : MOTION_UNKNOWN;
    if (was->after.cpu_ns == thread->before.cpu_ns &&
        was->after.switches == thread->before.switches && is_in_place)
        // The CPU time of a running thread is brought up to date only now and then.
        return now->running                     ? MOTION_UNKNOWN
               : was->motion == MOTION_RETRYING ? MOTION_RETRYING
                                                : MOTION_STILL;
    if (now->running)
        return running_motion(comparison, was, now, thread);
    double share = ((double)thread->before.cpu_ns - (double)was->after.cpu_ns) /
                   (double)(comparison->now.time - comparison->earlier->time);
    bool wakes_by_itself =
        thread->wait && (wait_is_timed(thread->wait) || wait_has(thread->wait, WAIT_POLLS));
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

static void record(struct comparison *comparison, struct key key, const struct task_history *was,
                   struct task_history task)
{
    bool goes_on = was && (was->motion == task.motion ||
                           (was->motion == MOTION_STILL && task.motion == MOTION_RETRYING));
    task.since = goes_on ? was->since : comparison->earlier->time;
    key_map_put(&comparison->now.by_key, key, comparison->now.tasks.count);
    vector_push(&comparison->now.tasks, task);
}

static void add_thread(struct comparison *comparison, const struct report_thread *thread)
{
    struct key key = task_key(0, thread->tid, NULL);
    struct task_history *was = find_task(comparison->earlier, key);
    const struct report_stack *stack = report_stack_at(comparison->process, thread->stack);
    struct task_history task = {.place = place_at(comparison, thread->stack),
                                .running = thread->state == THREAD_RUNNING,
                                .after = thread->after};
    if (task.running && stack) {
        if (was) {
            task.loop = was->loop;
            was->loop = (struct shared_frames){0};
        }
        shared_frames_add(&task.loop, stack);
    }
    task.motion = was ? thread_motion(comparison, was, &task, thread) : MOTION_UNKNOWN;
    if (task.motion == MOTION_PROGRESS && task.loop.has_begun) {
        task.loop.has_begun = false;
        task.loop.list.count = 0;
        shared_frames_add(&task.loop, stack);
    }
    record(comparison, key, was, task);
}

static void add_fiber(struct comparison *comparison, const struct task *fiber)
{
    struct key key = task_key(0, 0, fiber->id);
    const struct task_history *was = fiber->id ? find_task(comparison->earlier, key) : NULL;
    struct task_history task = {
        .place = place_at(comparison, fiber->stack),
        .running = fiber->state != FIBER_PARKED,
        .sp = fiber->sp,
    };
    task.motion = was ? fiber_motion(was, &task, fiber) : MOTION_UNKNOWN;
    record(comparison, key, was, task);
}

void history_add(struct history *history, const struct report_process *process)
{
    // The clock was set back, so no duration would be true.
    if (process->time < history->time)
        history_free(history);

    struct comparison comparison = {
        .earlier = history, .now.time = process->time, .process = process};
    vector_reserve(&comparison.places, process->stacks.count);
    VECTOR_EACH (stack, &process->stacks)
        vector_push(&comparison.places, hash_stack(stack));
    VECTOR_EACH (thread, &process->threads)
        add_thread(&comparison, thread);
    VECTOR_EACH (fiber, &process->fibers)
        add_fiber(&comparison, fiber);
    vector_free(&comparison.places);
    history_free(history);
    *history = comparison.now;
}

void history_recall(struct history *history, const struct finding *finding, int process_index)
{
    if (finding->duration <= 0 || finding->duration > history->time)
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
    }
}

int64_t history_time_without_progress(const struct history *history, pid_t tid, const char *fiber)
{
    const struct task_history *task = find_task(history, task_key(0, tid, fiber));
    return task && task->motion != MOTION_UNKNOWN && task->motion != MOTION_PROGRESS
               ? history->time - task->since
               : 0;
}

void history_free(struct history *history)
{
    VECTOR_EACH (task, &history->tasks)
        vector_free(&task->loop.list);
    vector_free(&history->tasks);
    key_map_free(&history->by_key);
    *history = (struct history){0};
}
