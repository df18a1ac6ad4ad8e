#include "diagnose/progress/history.h"

#include "base/clock.h"
#include "base/text.h"

#define BUSY_SHARE 0.25
#define BUSY_TURN (200 * MICROSECOND)

/* One dump against the one before it. */
struct comparison {
    const struct history *earlier;
    struct history now;
    VECTOR(struct place) places; /* by stack */
};

static uint64_t task_key(pid_t tid, const char *fiber)
{
    return fiber ? hash_string(1, fiber) | UINT64_C(1) << 63 : (uint32_t)tid;
}

static struct task_history *find_task(const struct history *history, uint64_t key)
{
    const uint64_t *index = hash_map_find(&history->by_key, key);
    return index ? &history->tasks.items[*index] : NULL;
}

static struct place place_at(const struct comparison *comparison, int stack)
{
    return stack == NO_STACK ? (struct place){0} : comparison->places.items[stack];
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

static enum motion thread_motion(const struct comparison *comparison,
                                 const struct task_history *was, const struct report_thread *thread)
{
    struct place place = place_at(comparison, thread->stack);
    bool running = thread->state == THREAD_RUNNING;
    if (!place.exact && thread->state != THREAD_UNINTERRUPTIBLE)
        return MOTION_UNKNOWN;
    if (!was->after.known || !thread->before.known)
        return !running && !was->running && thread->consistent && place.exact == was->place.exact
                   ? MOTION_RESTING
                   : MOTION_UNKNOWN;
    if (was->after.cpu_ns == thread->before.cpu_ns &&
        was->after.switches == thread->before.switches && place.exact == was->place.exact)
        // The CPU time of a running thread is brought up to date only now and then.
        return running ? MOTION_UNKNOWN : MOTION_STILL;

    bool busy =
        was_busy(was->after, thread->before, comparison->now.time - comparison->earlier->time);
    return running && was->running && busy && place.loop == was->place.loop ? MOTION_SPINNING
                                                                            : MOTION_PROGRESS;
}

static enum motion fiber_motion(const struct task_history *was, const struct task_history *now,
                                const struct task *fiber)
{
    if (fiber->state != FIBER_PARKED || !fiber->certain || !now->place.exact)
        return MOTION_UNKNOWN;
    return !was->running && now->place.exact == was->place.exact && now->sp == was->sp
               ? MOTION_RESTING
               : MOTION_PROGRESS;
}

static void record(struct comparison *comparison, uint64_t key, const struct task_history *was,
                   struct task_history task)
{
    task.since = was && was->motion == task.motion ? was->since : comparison->earlier->time;
    hash_map_put(&comparison->now.by_key, key, comparison->now.tasks.count);
    vector_push(&comparison->now.tasks, task);
}

static void add_thread(struct comparison *comparison, const struct report_thread *thread)
{
    uint64_t key = task_key(thread->tid, NULL);
    const struct task_history *was = find_task(comparison->earlier, key);
    record(comparison, key, was,
           (struct task_history){
               .motion = was ? thread_motion(comparison, was, thread) : MOTION_UNKNOWN,
               .place = place_at(comparison, thread->stack),
               .running = thread->state == THREAD_RUNNING,
               .after = thread->after,
           });
}

static void add_fiber(struct comparison *comparison, const struct task *fiber)
{
    uint64_t key = task_key(0, fiber->id);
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

    struct comparison comparison = {.earlier = history, .now.time = process->time};
    vector_reserve(&comparison.places, process->stacks.count);
    VECTOR_EACH (stack, &process->stacks)
        vector_push(&comparison.places, place_of(process, stack));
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
    enum motion motion = same_string(finding->motion, "spinning") ? MOTION_SPINNING
                         : finding->certain                       ? MOTION_STILL
                                                                  : MOTION_RESTING;
    int64_t since = history->time - finding->duration;
    for (const struct task_ref *ref = finding->tasks; ref < finding->tasks + finding->task_count;
         ref++) {
        struct task_history *task = find_task(history, task_key(ref->tid, ref->fiber));
        if (ref->process != process_index || !task)
            continue;
        task->since = task->motion == motion ? MIN(task->since, since) : since;
        task->motion = motion;
    }
}

void history_free(struct history *history)
{
    vector_free(&history->tasks);
    hash_map_free(&history->by_key);
    *history = (struct history){0};
}
