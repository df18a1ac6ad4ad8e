#include "runtimes/hotspot/ownerless/executors.h"

#include "base/clock.h"

#define MOST_READ 4096

struct executor_kind {
    const char *const *loop;  /* the worker's outermost function in the pool */
    const char *const *local; /* the class of a variable there, or NULL for the thread itself */
    const char *thread;       /* the path from that variable to the thread, or NULL */
    const char *pool;         /* and to the pool */
    const char *const *queues;
    const char *count; /* of workers, in the lowest 29 bits of an int; or NULL */
};

// clang-format off
static const struct executor_kind kinds[] = {
    {LIST("*.ThreadPoolExecutor.runWorker"), LIST("*.ThreadPoolExecutor$Worker"), "thread", "this$0", LIST("workQueue"), "ctl.value"},
    {LIST("java.util.concurrent.ForkJoinWorkerThread.run"), NULL, NULL, "pool", LIST("queues", "workQueues")},
    {LIST("*.QueuedThreadPool$Runner.run"), LIST("*.QueuedThreadPool$Runner"), NULL, "this$0", LIST("_jobs")},
};

/* Where a queue keeps its length, as an int. */
static const struct {
    const char *const *classes;
    const char *length;
} queue_kinds[] = {
    {LIST("java.util.concurrent.LinkedBlockingQueue"), "count.value"},
    {LIST("java.util.concurrent.LinkedBlockingDeque", "java.util.concurrent.ArrayBlockingQueue"), "count"},
    {LIST("java.util.concurrent.PriorityBlockingQueue"), "size"},
    {LIST("*.BlockingArrayQueue"), "_size.value"},
};
// clang-format on

struct executor {
    const struct executor_kind *kind;
    uint64_t object, queue;
};

static struct executor executor_of(const struct java_survey *survey, struct java_heap *heap,
                                   const struct surveyed_thread *worker)
{
    for (const struct executor_kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
        const struct trace_frame *loop = java_find_frame(survey, worker, kind->loop);
        if (!loop)
            continue;
        uint64_t thread = java_thread_object(heap, worker->java);
        uint64_t local =
            kind->local ? java_find_in_frame(heap, worker, loop, kind->local, kind->thread, thread)
                        : thread;
        struct executor executor = {kind, java_follow(heap, local, kind->pool)};
        for (const char *const *name = kind->queues; *name && !executor.queue; name++)
            executor.queue = java_follow(heap, executor.object, *name);
        return executor;
    }
    return (struct executor){0};
}

uint64_t java_queue_of(const struct java_survey *survey, struct java_heap *heap,
                       const struct surveyed_thread *worker)
{
    return executor_of(survey, heap, worker).queue;
}

/* A job that is scheduled for later waits for nobody yet. Its time is System.nanoTime's. */
static uint64_t count_due(struct java_heap *heap, uint64_t queue)
{
    uint64_t jobs = java_follow(heap, queue, "queue"), due = 0;
    uint64_t count = heap->model->jvm->process->target->core
                         ? 0
                         : java_follow_to_number(heap, queue, "size", sizeof(int32_t));
    int64_t now = clock_read(CLOCK_MONOTONIC);
    for (size_t i = 0; i < MIN(count, MOST_READ); i++) {
        uint64_t time =
            java_follow_to_number(heap, java_array_element(heap, jobs, i), "time", WORD);
        due += time && (int64_t)time < now;
    }
    return due;
}

static uint64_t count_in_deques(struct java_heap *heap, uint64_t deques)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < MIN(java_array_length(heap, deques), MOST_READ); i++) {
        uint64_t deque = java_array_element(heap, deques, i);
        int32_t length = (int32_t)(java_follow_to_number(heap, deque, "top", sizeof(int32_t)) -
                                   java_follow_to_number(heap, deque, "base", sizeof(int32_t)));
        sum += (uint64_t)MAX(length, 0);
    }
    return sum;
}

static uint64_t count_queued(struct java_heap *heap, uint64_t queue)
{
    for (size_t i = 0; i < ARRAY_SIZE(queue_kinds); i++)
        if (java_is_a(heap, queue, queue_kinds[i].classes))
            return java_follow_to_number(heap, queue, queue_kinds[i].length, sizeof(int32_t));
    return java_is_a(heap, queue, LIST("*$DelayedWorkQueue")) ? count_due(heap, queue)
                                                              : count_in_deques(heap, queue);
}

static void observe_if_full(struct java_survey *survey, const struct executor *executors,
                            struct executor executor)
{
    enum { COUNT_BITS = 29 };
    struct java_heap *heap = &survey->heap;
    struct pool pool = {.has_queued = true, .queued = count_queued(heap, executor.queue)};
    for (size_t i = 0; pool.queued && i < survey->threads.count; i++)
        pool.size += executors[i].object == executor.object;
    const char *count = executor.kind->count;
    if (!pool.size ||
        (count && java_follow_to_number(heap, executor.object, count, sizeof(int32_t)) %
                          (1U << COUNT_BITS) !=
                      pool.size))
        return;
    struct observation *seen =
        java_survey_observe(survey, (struct observation){POOL_IS_FULL, .pool = pool});
    for (size_t i = 0; i < survey->threads.count; i++) {
        if (executors[i].object != executor.object)
            continue;
        task_ids_add(survey->walk->tasks->arena, &seen->tasks, survey->threads.items[i].id);
        survey->threads.items[i].full_pool = survey->walk->tasks->observed.list.count;
    }
}

void java_observe_executors(struct java_survey *survey)
{
    size_t count = survey->threads.count;
    AUTO_FREE(struct executor) executors = xcalloc(count + 1, sizeof(*executors));
    // A pool that counts its workers shows by that when one is idle.
    for (size_t i = 0; i < count; i++)
        if (!java_find_frame(survey, &survey->threads.items[i],
                             LIST("*.ThreadPoolExecutor.getTask")))
            executors[i] = executor_of(survey, &survey->heap, &survey->threads.items[i]);
    struct hash_map seen = {0};
    for (size_t i = 0; i < count; i++) {
        if (executors[i].queue && !hash_map_find(&seen, executors[i].object))
            observe_if_full(survey, executors, executors[i]);
        hash_map_put(&seen, executors[i].object, true);
    }
    hash_map_free(&seen);
}
