/*
 * Any thread can be interrupted or unparked through its Thread object, which is always in reach. So
 * only waits count that the library ends by way of their own object. The jobs in the queue of a
 * full pool cannot run until a worker wakes, so that queue is a sleeper too.
 */
#include "runtimes/hotspot/ownerless/reachability.h"

#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/ownerless/executors.h"
#include "runtimes/hotspot/ownerless/roots.h"
#include "runtimes/hotspot/waits.h"
#include "runtimes/sleepers.h"

#define CONCURRENT "java.util.concurrent."
/* A sleeper's key is its thread's index, or this plus the index of its pool's observation. */
#define QUEUE_KEY (UINT64_C(1) << 32)
/* Kotlin parks for ever with the longest timeout. In seconds since the boot, that is beyond this.
 */
#define NEVER 100000000

static const char *const results[] = {
    CONCURRENT "CompletableFuture$Signaller", CONCURRENT "FutureTask",
    "kotlinx.coroutines.BlockingCoroutine", "*.util.concurrent.AbstractFuture*", NULL};
static const char *const events[] = {CONCURRENT "CountDownLatch$Sync", CONCURRENT "Semaphore$Sync",
                                     CONCURRENT "Phaser$QNode",
                                     CONCURRENT "locks.*$ConditionObject", NULL};

struct search {
    struct java_survey *survey;
    VECTOR(const struct surveyed_thread *) candidates;
    /* For the reading at hand. */
    const struct heap_view *view;
    struct java_heap heap;
    struct java_graph graph;
    struct hash_map queues; /* by full_pool */
    bool has_failed;
};

static bool never_times_out(const struct java_survey *survey, const struct surveyed_thread *thread)
{
    enum { FUTEX_TIMEOUT = 3 };
    const struct syscall *call = &thread->java->record.thread->syscall;
    return !wait_is_timed(thread->wait) ||
           (!java_find_frame(survey, thread, LIST("*.parkUntil")) &&
            remote_word(&survey->heap.memory, call->argument[FUTEX_TIMEOUT]) > NEVER);
}

static bool is_owed(const struct surveyed_thread *thread)
{
    return java_class_matches(thread->java->blocker.class, results);
}

/* As in `new CountDownLatch(1).await()`, where the constructor's call comes just before. */
static bool rests_on_purpose(const struct java_survey *survey, const struct surveyed_thread *thread)
{
    const struct stack_table *table = &survey->walk->tasks->stacks;
    VECTOR_EACH (frame, &thread->trace->frames) {
        const char *function = java_frame_function(table, frame);
        if (function && !java_is_library(function))
            return java_calls_new_object(survey->jvm,
                                         &table->logical_frames.items[frame->logical - 1].name);
    }
    return false;
}

static bool may_be_abandoned(const struct java_survey *survey, const struct surveyed_thread *thread)
{
    const struct java_blocker *blocker = &thread->java->blocker;
    if (!thread->wait || thread->wait->class != WAIT_EVENT || wait_has(thread->wait, WAIT_IDLE) ||
        !thread->runs_program || thread->java->mounted_id || !never_times_out(survey, thread))
        return false;
    // The JVM itself notifies those that wait on a thread.
    bool is_event = blocker->kind == BLOCKER_NOTIFY ? !blocker->thread.id
                                                    : java_class_matches(blocker->class, events);
    return is_owed(thread) || (is_event && !rests_on_purpose(survey, thread));
}

static void wake(void *context, const struct sleeper *sleeper)
{
    struct search *search = context;
    const struct surveyed_thread *thread = sleeper->detail;
    struct marking *marking = search->graph.marking;
    uint64_t *queue = hash_map_find(&search->queues, thread->full_pool);
    if (queue) {
        marking_let_in(marking, *queue);
        *queue = 0;
    }
    if (sleeper->key >= QUEUE_KEY)
        return;
    marking_let_in(marking, java_thread_object(&search->heap, thread->java));
    search->has_failed |=
        !java_add_thread_roots(&search->graph, search->view, thread->java->address);
}

/* 0 if it has gone on. */
static uint64_t awaited_by(struct search *search, const struct surveyed_thread *thread)
{
    struct java_heap *heap = &search->heap;
    const struct java_thread *java = thread->java;
    uint64_t anchor = remote_address(&heap->memory, java->address, THREAD_ANCHOR);
    uint64_t monitor = remote_get(&heap->memory, java->address, THREAD_WAITING_MONITOR);
    struct java_blocker now = java->blocker.kind == BLOCKER_NOTIFY
                                  ? java_monitor_blocker(heap, BLOCKER_NOTIFY, monitor)
                                  : java_park_blocker(heap, java_thread_object(heap, java));
    return now.class == java->blocker.class &&
                   remote_get(&heap->memory, anchor, ANCHOR_SP) == java->last_java_frame.sp
               ? now.object
               : 0;
}

static void add_queues(struct search *search, struct sleepers *sleepers)
{
    struct hash_map awake = {0};
    VECTOR_EACH (thread, &search->survey->threads)
        if (thread->full_pool &&
            !(may_be_abandoned(search->survey, thread) && awaited_by(search, thread)))
            hash_map_put(&awake, thread->full_pool, true);
    VECTOR_EACH (candidate, &search->candidates) {
        const struct surveyed_thread *thread = *candidate;
        if (!thread->full_pool || hash_map_find(&awake, thread->full_pool) ||
            hash_map_find(&search->queues, thread->full_pool))
            continue;
        uint64_t queue = java_queue_of(search->survey, &search->heap, thread);
        hash_map_put(&search->queues, thread->full_pool, queue);
        marking_leave_out(sleepers->marking, queue);
        sleepers_add(sleepers,
                     (struct sleeper){QUEUE_KEY + thread->full_pool, 0, thread, thread->full_pool});
    }
    hash_map_free(&awake);
}

static void add_sleepers(struct search *search, struct sleepers *sleepers, struct hash_map *asleep)
{
    struct java_heap *heap = &search->heap;
    VECTOR_EACH (candidate, &search->candidates) {
        const struct surveyed_thread *thread = *candidate;
        uint64_t object = awaited_by(search, thread), place = 0;
        if (!object)
            continue;
        VECTOR_EACH (frame, &thread->trace->frames)
            place = hash_mix(place, frame->logical);
        sleepers_add(sleepers, (struct sleeper){(uint64_t)(thread - search->survey->threads.items),
                                                0, thread, place});
        sleepers_add_object(sleepers, object);
        // One that has been signalled still names its condition while it waits for the lock.
        if (java_is_a(heap, object, LIST("*$ConditionObject")))
            sleepers_add_object(sleepers, java_follow(heap, object, "this$0"));
        marking_leave_out(sleepers->marking, java_thread_object(heap, thread->java));
        hash_map_put(asleep, thread->java->address, true);
    }
}

/* Objects from the class archive lie in a file's pages until they are written to. */
static struct ranges readable_pages(const struct heap_view *view, const struct maps *maps)
{
    struct ranges pages = ranges_copy(view->present);
    VECTOR_EACH (mapping, &maps->list)
        if (mapping->writable && ends_with(mapping->path, ".jsa"))
            ranges_add(&pages, mapping->start, mapping->end);
    ranges_tidy(&pages);
    return pages;
}

static bool read_heap(void *context, const struct heap_view *view, struct verdicts *verdicts)
{
    struct search *search = context;
    struct jvm *jvm = search->survey->jvm;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, view->memory);
    page_cache_forget(&jvm->cache);
    search->view = view;
    search->heap = java_heap_of(jvm->model, &cache.memory);
    if (search->heap.is_collecting)
        return false;
    search->graph = (struct java_graph){&search->heap};
    struct ranges pages = readable_pages(view, jvm->process->maps);
    struct object_graph graph =
        java_graph_describe(&search->graph, view->memory, &pages, view->deadline);
    struct sleepers sleepers = {search->graph.marking = marking_new(&graph), wake, search};
    struct hash_map asleep = {0};
    add_queues(search, &sleepers);
    add_sleepers(search, &sleepers, &asleep);

    struct thread_keys threads = {0};
    search->has_failed = !java_thread_reader.list(&search->heap, NULL, &threads) ||
                         !java_add_native_roots(&search->graph);
    VECTOR_EACH (thread, &threads.list)
        if (!hash_map_find(&asleep, *thread))
            search->has_failed |= !java_add_thread_roots(&search->graph, view, *thread);
    java_graph_add_statics(&search->graph);
    bool is_whole = !search->has_failed && sleepers_judge(&sleepers, verdicts);
    // A queue is no news by itself.
    bool any_thread = false;
    VECTOR_EACH (verdict, &verdicts->list)
        any_thread |= verdict->key < QUEUE_KEY;
    verdicts->list.count = any_thread ? verdicts->list.count : 0;

    vector_free(&threads.list);
    hash_map_free(&threads.seen);
    hash_map_free(&asleep);
    hash_map_free(&search->queues);
    sleepers_free(&sleepers);
    java_graph_free(&search->graph);
    ranges_free(&pages);
    // Whoever was found in reach was so at some time, even if a collection has come between.
    return is_whole &&
           (!any_thread || (!search->has_failed && java_heap_is_current(&search->heap)));
}

/* Its workers are then explained by the pool, and are not abandoned. */
static void note_starved_pool(struct java_survey *survey, const struct verdicts *verdicts,
                              const struct verdict_on *queue)
{
    struct observation *seen =
        &survey->walk->tasks->observed.list.items[queue->key - QUEUE_KEY - 1];
    size_t hopeless = 0;
    VECTOR_EACH (verdict, &verdicts->list)
        hopeless += verdict->key < QUEUE_KEY &&
                    survey->threads.items[verdict->key].full_pool == queue->key - QUEUE_KEY;
    seen->pool.is_starved = hopeless == seen->pool.size && queue->dependents;
    seen->is_proven = seen->pool.is_starved;
}

/* The full pool whose queue or worker could end that wait, or 0. */
static uint64_t pool_ahead(const struct java_survey *survey, const struct verdict_on *verdict)
{
    if (!verdict->behind)
        return 0;
    uint64_t key = verdict->behind - 1;
    return key >= QUEUE_KEY ? key - QUEUE_KEY : survey->threads.items[key].full_pool;
}

void java_observe_abandoned_waits(struct java_survey *survey)
{
    const struct java_model *model = survey->heap.model;
    AUTO_OWNER(struct verdicts, list) verdicts = {0};
    struct search search = {survey};
    VECTOR_EACH (thread, &survey->threads)
        if (!model->zgc.kind && !model->loses_moved_objects && may_be_abandoned(survey, thread))
            vector_push(&search.candidates, thread);
    if (search.candidates.count)
        reach_verdicts(survey->jvm->process, survey->walk, (struct judge){read_heap, &search},
                       &verdicts);
    vector_free(&search.candidates);

    struct tasks *tasks = survey->walk->tasks;
    VECTOR_EACH (verdict, &verdicts.list)
        if (verdict->key >= QUEUE_KEY)
            note_starved_pool(survey, &verdicts, verdict);
    VECTOR_EACH (verdict, &verdicts.list) {
        const struct surveyed_thread *thread =
            verdict->key < QUEUE_KEY ? &survey->threads.items[verdict->key] : NULL;
        if (!thread)
            continue;
        thread->wait->ended_by &= ~(unsigned)BY_TIMEOUT;
        uint64_t pool = thread->full_pool ?: pool_ahead(survey, verdict);
        struct observation *seen = pool ? &tasks->observed.list.items[pool - 1] : NULL;
        if (seen && seen->pool.is_starved && pool != thread->full_pool)
            task_ids_add(tasks->arena, &seen->waiters, thread->id);
        else if (!seen || !seen->pool.is_starved)
            observe_task(tasks->arena, &tasks->observed,
                         (struct observation){WAIT_IS_ABANDONED, .is_proven = true,
                                              .is_owed = is_owed(thread)},
                         thread->id);
    }
}
