#include "runtimes/python/ownerless/executors.h"

#include "runtimes/python/containers.h"
#include "runtimes/python/library_waits.h"

#define SOURCE "concurrent/futures/thread.py"

static uint64_t variable_of_worker(struct py_heap *live, const struct py_thread *thread,
                                   const char *name)
{
    const struct script_call *loop = py_find_call(&thread->stack, SOURCE, "_worker");
    return loop ? py_call_named(live, loop, name) : 0;
}

enum dependence { ON_OTHERS, PARTLY_ON_QUEUE, ON_QUEUE };

/* Of several futures, any one may be enough for it. */
static enum dependence dependence_of(struct py_heap *live, const struct py_thread *worker,
                                     const struct hash_map *queued)
{
    struct py_library_wait wait = py_library_wait_of(live, &worker->stack);
    if (!wait.form || !same_string(wait.form->kind, "future"))
        return ON_OTHERS;
    if (wait.self)
        return hash_map_find(queued, wait.self) ? ON_QUEUE : ON_OTHERS;
    AUTO_OWNER(struct py_items, list) futures = {0};
    py_contents(live, py_call_named(live, wait.call, "fs"), &futures);
    VECTOR_EACH (future, &futures.list)
        if (hash_map_find(queued, future->value))
            return PARTLY_ON_QUEUE;
    return ON_OTHERS;
}

static void list_queued_futures(struct py_heap *live, uint64_t queue, struct hash_map *futures)
{
    AUTO_OWNER(struct py_items, list) jobs = {0};
    py_queued(live, queue, &jobs);
    VECTOR_EACH (job, &jobs.list)
        if (py_is(live, job->value, "_WorkItem"))
            hash_map_put(futures, py_attribute(live, job->value, "future"), true);
}

static void observe_if_full(struct py_world *world, const uint64_t *queues, size_t first)
{
    struct py_heap *live = &world->live;
    struct tasks *tasks = world->walk->tasks;
    const struct py_thread *threads = world->threads->items;
    struct observation seen = {POOL_IS_FULL, .pool.has_queued = true};
    for (size_t i = first; i < world->threads->count; i++) {
        if (queues[i] == queues[first] && !py_find_call(&threads[i].stack, SOURCE, "*run"))
            return;
        seen.pool.size += queues[i] == queues[first];
    }
    // Its workers outlive an executor to which nothing refers.
    uint64_t executor =
        py_get(live, variable_of_worker(live, &threads[first], "executor_reference"), OBJECT_FIRST);
    uint64_t limit = seen.pool.size;
    py_integer(live, py_attribute(live, executor, "_max_workers"), &limit);
    struct hash_map queued = {0};
    list_queued_futures(live, queues[first], &queued);
    enum dependence least = ON_QUEUE;
    for (size_t i = first; i < world->threads->count && queued.count; i++) {
        if (queues[i] != queues[first])
            continue;
        least = MIN(least, dependence_of(live, &threads[i], &queued));
        task_ids_add(tasks->arena, &seen.tasks, py_task_id(&threads[i]));
    }
    seen.pool.queued = queued.count;
    seen.pool.is_starved = least >= PARTLY_ON_QUEUE;
    seen.is_proven = least == ON_QUEUE && limit == seen.pool.size;
    if (queued.count)
        observe(tasks->arena, &tasks->observed, seen);
    hash_map_free(&queued);
}

void py_observe_executors(struct py_world *world)
{
    size_t count = world->threads->count;
    AUTO_FREE(uint64_t) queues = xcalloc(count + 1, sizeof(*queues));
    for (size_t i = 0; i < count; i++)
        queues[i] = variable_of_worker(&world->live, &world->threads->items[i], "work_queue");
    struct hash_map seen = {0};
    for (size_t i = 0; i < count; i++) {
        if (queues[i] && !hash_map_find(&seen, queues[i]))
            observe_if_full(world, queues, i);
        hash_map_put(&seen, queues[i], true);
    }
    hash_map_free(&seen);
}
