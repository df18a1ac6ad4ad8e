#include "runtimes/hotspot/ownerless/connections.h"

#include "remote/ownership.h"
#include "runtimes/heap_search.h"
#include "runtimes/hotspot/object_graph.h"

#define IN_USE 1

static const void *wants(void *context UNUSED, const struct java_class *class)
{
    return java_class_matches(class, LIST("*.pool.ProxyConnection")) ? class : NULL;
}

static void note_proxy(void *proxies, uint64_t object, const void *class UNUSED)
{
    vector_push(&((struct found_words *)proxies)->addresses, object);
}

/* A borrower gets a proxy, which points to the pool's entry until it is closed. */
static void find_borrowers(struct java_survey *survey, const struct hash_map *entries,
                           struct observation *seen)
{
    struct java_heap *heap = &survey->heap;
    struct heap_search search = heap_search_begin(survey->jvm->process, NULL);
    AUTO_OWNER(struct found_words, addresses) proxies = {0};
    struct java_graph graph = {heap, &(struct java_census){wants, note_proxy, &proxies},
                               .skips_statics = true};
    struct object_graph described =
        java_graph_describe(&graph, heap->memory.memory, &search.pages.present, search.deadline);
    struct ownership *ownership = ownership_new(&described);
    VECTOR_EACH (thread, &survey->threads)
        if (thread->runs_program && !(thread->wait && wait_has(thread->wait, WAIT_IDLE)))
            ownership_add_frames(ownership, (uint64_t)thread->id.tid, java_frames_of(thread));
    bool is_whole = ownership_run(ownership) && !search.is_cut_short;
    struct leases leases = {0};
    VECTOR_EACH (proxy, &proxies.addresses) {
        uint64_t entry = java_follow(heap, *proxy, "poolEntry");
        if (hash_map_find(entries, entry) &&
            java_follow(heap, *proxy, "delegate") == java_follow(heap, entry, "connection"))
            leases_add(&leases, entry, (struct task_id){(pid_t)ownership_owner(ownership, *proxy)});
    }
    // A virtual thread that is on no carrier may have the others.
    leases_settle(survey->walk->tasks->arena, &leases,
                  is_whole && !survey->walk->tasks->fibers.count, seen);
    ownership_free(ownership);
    java_graph_free(&graph);
    residency_free(&search.pages);
}

static void observe_if_full(struct java_survey *survey, const uint64_t *bags, uint64_t bag)
{
    struct java_heap *heap = &survey->heap;
    struct arena *arena = survey->walk->tasks->arena;
    uint64_t all = java_follow(heap, bag, "sharedList.array");
    uint64_t size =
        java_follow_to_number(heap, bag, "listener.config.maxPoolSize", sizeof(int32_t));
    struct hash_map entries = {0};
    for (size_t i = 0; java_array_length(heap, all) == size && i < size; i++) {
        uint64_t entry = java_array_element(heap, all, i);
        if (java_follow_to_number(heap, entry, "state", sizeof(int32_t)) == IN_USE)
            hash_map_put(&entries, entry, true);
    }
    if (size && entries.count == size) {
        struct pool pool = {java_string(heap, java_follow(heap, bag, "listener.poolName"), arena),
                            POOL_OF_CONNECTIONS, size, true};
        struct observation *seen =
            java_survey_observe(survey, (struct observation){POOL_IS_FULL, .pool = pool});
        for (size_t i = 0; i < survey->threads.count; i++)
            if (bags[i] == bag)
                task_ids_add(arena, &seen->waiters, survey->threads.items[i].id);
        seen->pool.queued = seen->waiters.list.count;
        if (!heap->model->zgc.kind)
            find_borrowers(survey, &entries, seen);
    }
    hash_map_free(&entries);
}

void java_observe_connections(struct java_survey *survey)
{
    size_t count = survey->threads.count;
    AUTO_FREE(uint64_t) bags = xcalloc(count + 1, sizeof(*bags));
    for (size_t i = 0; i < count; i++) {
        const struct surveyed_thread *thread = &survey->threads.items[i];
        const struct trace_frame *frame =
            thread->wait ? java_find_frame(survey, thread, LIST("*.ConcurrentBag.borrow")) : NULL;
        bags[i] =
            java_find_in_frame(&survey->heap, thread, frame, LIST("*.ConcurrentBag"), NULL, 0);
    }
    struct hash_map seen = {0};
    for (size_t i = 0; i < count; i++) {
        if (bags[i] && !hash_map_find(&seen, bags[i]))
            observe_if_full(survey, bags, bags[i]);
        hash_map_put(&seen, bags[i], true);
    }
    hash_map_free(&seen);
}
