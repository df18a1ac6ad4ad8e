#include "runtimes/dotnet/pools.h"

#include "base/clock.h"
#include "runtimes/dotnet/live_objects.h"
#include "runtimes/dotnet/waits.h"

#define WORD sizeof(uint64_t)
#define THREADING "System.Threading."
#define OUTER_FRAMES 16
#define MOST_SEGMENTS 4096
#define MOST_SLOTS (2 * MIB)
/* A continuation that a context is about to run is gone after this. */
#define TIME_TO_DISPATCH (100 * MILLISECOND)

struct survey {
    struct dotnet *dotnet;
    struct task_walk *walk;
    const struct clr_threads *threads;
    uint64_t queued, most_workers;
};

static uint64_t type_of(const struct survey *survey, uint64_t object)
{
    return object ? remote_word(&survey->dotnet->clr, object) & ~(WORD - 1) : 0;
}

static uint64_t field_of(const struct survey *survey, uint64_t object, const char *name)
{
    struct dotnet *dotnet = survey->dotnet;
    uint32_t offset =
        object ? clr_field_offset(&dotnet->clr, &dotnet->assemblies, type_of(survey, object), name)
               : 0;
    return offset ? remote_word(&dotnet->clr, object + offset) : 0;
}

static const struct task *chain_of(const struct survey *survey, const struct clr_thread *thread)
{
    VECTOR_EACH (fiber, &survey->walk->tasks->fibers)
        if (thread->chain && strtoull(fiber->id, NULL, 0) == thread->chain)
            return fiber->certain ? fiber : NULL;
    return NULL;
}

/* A ConcurrentQueue's slot has its item first, and is cleared when that is taken. */
static uint64_t count_items(const struct survey *survey, uint64_t queue)
{
    const struct remote *clr = &survey->dotnet->clr;
    uint64_t count = 0, segment = field_of(survey, queue, "_head");
    for (size_t i = 0; segment && i < MOST_SEGMENTS; i++) {
        uint64_t array = field_of(survey, segment, "_slots");
        size_t length = MIN((uint32_t)remote_word(clr, array + WORD), MOST_SLOTS);
        AUTO_FREE(uint64_t) slots = xcalloc(2 * length + 1, WORD);
        memory_read(clr->memory, array + 2 * WORD, slots, 2 * length * WORD);
        for (size_t slot = 0; slot < length; slot++)
            count += slots[2 * slot] != 0;
        segment = field_of(survey, segment, "_nextSegment");
    }
    return count;
}

static const char pool_type[] = THREADING "PortableThreadPool",
                  shared_type[] = THREADING "ThreadPoolWorkQueue",
                  local_type[] = THREADING "ThreadPoolWorkQueue.WorkStealingQueue";

static const void *wants(void *context, uint64_t type)
{
    struct dotnet *dotnet = ((struct survey *)context)->dotnet;
    struct arena arena = {0};
    const char *name = clr_name_type(&dotnet->clr, &dotnet->assemblies, type, &arena);
    const char *wanted = same_string(name, pool_type)     ? pool_type
                         : same_string(name, shared_type) ? shared_type
                         : same_string(name, local_type)  ? local_type
                                                          : NULL;
    arena_free(&arena);
    return wanted;
}

static void count_work(void *context, uint64_t object, const void *type)
{
    struct survey *survey = context;
    if (type == pool_type) {
        survey->most_workers = (uint16_t)field_of(survey, object, "_maxThreads");
    } else if (type == shared_type) {
        survey->queued += count_items(survey, field_of(survey, object, "workItems")) +
                          count_items(survey, field_of(survey, object, "highPriorityWorkItems"));
    } else {
        int32_t length = (int32_t)(field_of(survey, object, "m_tailIndex") -
                                   field_of(survey, object, "m_headIndex"));
        survey->queued += (uint64_t)MAX(length, 0);
    }
}

static bool is_worker(const struct survey *survey, const struct clr_thread *thread)
{
    const struct trace *trace = walk_trace(survey->walk, thread->native);
    struct arena names = {0};
    bool is_found = false;
    for (size_t i = 1; !is_found && i <= MIN(trace->frames.count, OUTER_FRAMES); i++)
        is_found = string_matches(
            clr_function_of(survey->dotnet, &trace->frames.items[trace->frames.count - i], &names),
            LIST(THREADING "PortableThreadPool.WorkerThread.Worker*"));
    arena_free(&names);
    return is_found;
}

/* A timer's and a socket's callbacks are jobs of the pool too. */
static bool needs_worker(const struct task *chain)
{
    return chain &&
           (chain->state == FIBER_RUNNABLE ||
            (chain->wait && (chain->wait->class == WAIT_TIME || chain->wait->class == WAIT_PEER)));
}

static void observe_thread_pool(struct survey *survey)
{
    struct tasks *tasks = survey->walk->tasks;
    struct observation seen = {POOL_IS_FULL,
                               .pool = {"ThreadPool", .has_queued = true, .is_starved = true}};
    AUTO_OWNER(struct thread_keys, list) keys = {0};
    VECTOR_EACH (thread, &survey->threads->list) {
        const struct wait *wait = walk_task(survey->walk, thread->native)->task.wait;
        vector_push(&keys.list, thread->address);
        if (!is_worker(survey, thread))
            continue;
        if (thread->native->state == THREAD_RUNNING || (wait && wait_has(wait, WAIT_IDLE)))
            return;
        task_ids_add(tasks->arena, &seen.tasks, (struct task_id){thread->native->tid});
        seen.pool.is_starved &= needs_worker(chain_of(survey, thread));
    }
    seen.pool.size = seen.tasks.list.count;
    if (!seen.pool.size)
        return;
    struct heap_search search = heap_search_begin(survey->dotnet->process, NULL);
    clr_visit_live_objects(&survey->dotnet->clr, &search, survey->walk->reader, &keys,
                           &(struct clr_census){wants, count_work, survey});
    residency_free(&search.pages);
    seen.pool.queued = survey->queued;
    seen.is_proven = seen.pool.is_starved && seen.pool.size == survey->most_workers;
    seen.evidence =
        seen.pool.size < survey->most_workers ? "the pool is adding workers slowly" : NULL;
    if (seen.pool.queued)
        observe(tasks->arena, &tasks->observed, seen);
}

static uint64_t context_of(const struct survey *survey, const struct clr_thread *thread)
{
    const struct remote *clr = &survey->dotnet->clr;
    return field_of(survey, remote_word(clr, remote_get(clr, thread->address, THREAD_OBJECT)),
                    "_synchronizationContext");
}

/* What it waits for could go on, but has been handed to the context. */
static bool awaits_own_context(const struct survey *survey, const struct clr_thread *thread)
{
    const struct task *chain = chain_of(survey, thread);
    if (!chain || chain->state != FIBER_RUNNABLE)
        return false;
    struct heap_search search = heap_search_begin(survey->dotnet->process, NULL);
    bool is_queued =
        clr_leads_to(&survey->dotnet->clr, &search, context_of(survey, thread), thread->chain);
    residency_free(&search.pages);
    return is_queued;
}

static void observe_context(const struct survey *survey, const uint64_t *contexts, size_t first)
{
    struct dotnet *dotnet = survey->dotnet;
    struct tasks *tasks = survey->walk->tasks;
    const struct clr_thread *threads = survey->threads->list.items;
    struct observation seen = {POOL_IS_FULL, .is_proven = true, .pool.is_starved = true};
    for (size_t i = first; i < survey->threads->list.count; i++) {
        if (contexts[i] != contexts[first])
            continue;
        if (!awaits_own_context(survey, &threads[i]))
            return;
        task_ids_add(tasks->arena, &seen.tasks, (struct task_id){threads[i].native->tid});
    }
    clock_sleep(dotnet->process->target->core ? 0 : TIME_TO_DISPATCH);
    seen.pool.size = seen.tasks.list.count;
    seen.pool.name =
        clr_name_type(&dotnet->clr, &dotnet->assemblies,
                      type_of(survey, context_of(survey, &threads[first])), tasks->arena);
    if (awaits_own_context(survey, &threads[first]))
        observe(tasks->arena, &tasks->observed, seen);
}

void clr_observe_pools(struct dotnet *dotnet, struct task_walk *walk,
                       const struct clr_threads *threads)
{
    struct survey survey = {dotnet, walk, threads};
    observe_thread_pool(&survey);
    AUTO_FREE(uint64_t) contexts = xcalloc(threads->list.count + 1, sizeof(*contexts));
    for (size_t i = 0; i < threads->list.count; i++)
        contexts[i] = context_of(&survey, &threads->list.items[i]);
    struct hash_map seen = {0};
    for (size_t i = 0; i < threads->list.count; i++) {
        if (contexts[i] && !hash_map_find(&seen, contexts[i]))
            observe_context(&survey, contexts, i);
        hash_map_put(&seen, contexts[i], true);
    }
    hash_map_free(&seen);
}
