#include "runtimes/hotspot/virtual/containers.h"

#include "base/clock.h"

#define MAX_CHAIN 65536
#define MOST_BINS (1 << 23) /* a table for MAX_TASKS has no more */
#define MAX_RESIZES 8
#define BINS_BETWEEN_CLOCK_READS 4096

struct listing {
    struct java_heap *heap;
    bool is_whole;
    bool is_torn;
};

static void list_chain(struct listing *listing, uint64_t node, struct java_objects *keys)
{
    struct java_heap *heap = listing->heap;
    // Only a bin's head is sure to be older than what we have read of its page.
    uint64_t key = java_reference(heap, node, NODE_KEY);
    listing->is_torn |= !java_has(heap, node, NODE_KEY) || (key && !java_class_of(heap, key));
    node = java_has(heap, node, NODE_FIRST) ? java_reference(heap, node, NODE_FIRST) : node;
    for (size_t count = 0; node && listing->is_whole;
         node = java_reference(heap, node, NODE_NEXT)) {
        vector_push(&keys->list, java_reference(heap, node, NODE_KEY));
        listing->is_whole = ++count < MAX_CHAIN && keys->list.count < MAX_TASKS;
    }
}

/* While a table grows, a bin that has been split leads to the next table. */
static void list_bin(struct listing *listing, uint64_t table, size_t bin, unsigned depth,
                     struct java_objects *heads)
{
    struct java_heap *heap = listing->heap;
    uint64_t node = java_array_element(heap, table, bin);
    uint64_t next = java_reference(heap, node, NODE_NEXT_TABLE);
    if (next && depth < MAX_RESIZES) {
        list_bin(listing, next, bin, depth + 1, heads);
        list_bin(listing, next, bin + java_array_length(heap, table), depth + 1, heads);
    } else if (node) {
        vector_push(&heads->list, node);
    }
}

/* Of a ConcurrentHashMap's key set. */
static void list_set(struct listing *listing, uint64_t set, struct java_objects *keys)
{
    struct java_heap *heap = listing->heap;
    uint64_t table = java_reference(heap, java_reference(heap, set, SET_MAP), MAP_TABLE);
    size_t length = java_array_length(heap, table);
    listing->is_whole &= length <= MOST_BINS;
    AUTO_OWNER(struct java_objects, list) heads = {0};
    // Nodes lie all over the heap. In order of address, each page is read once.
    AUTO_OWNER(struct java_objects, list) bins = {0};
    for (size_t bin = 0; bin < length && listing->is_whole; bin++) {
        uint64_t node = java_array_element(heap, table, bin);
        if (node)
            vector_push(&bins.list, node);
        if (bin % BINS_BETWEEN_CLOCK_READS == 0)
            listing->is_whole &= !deadline_passed(heap->model->jvm->process->deadline);
    }
    vector_sort_by(&bins.list, ITSELF);
    bool is_growing = false;
    VECTOR_EACH (node, &bins.list)
        is_growing |= java_has(heap, *node, NODE_NEXT_TABLE);
    for (size_t bin = 0; is_growing && bin < length && listing->is_whole; bin++)
        list_bin(listing, table, bin, 0, &heads);
    VECTOR_EACH (node, is_growing ? &heads.list : &bins.list)
        list_chain(listing, *node, keys);
}

/* A structured scope is known only to the thread that has opened it. */
static void list_scopes(struct listing *listing, uint64_t owner, struct java_objects *threads)
{
    struct java_heap *heap = listing->heap;
    uint64_t scope = java_reference(heap, owner, THREAD_SCOPES);
    for (size_t count = 0; scope && count < MAX_CHAIN; count++) {
        list_set(listing,
                 java_reference(heap, java_reference(heap, scope, SCOPE_FLOCK), FLOCK_THREADS),
                 threads);
        scope = java_reference(heap, scope, SCOPE_PREVIOUS);
    }
}

bool java_list_virtual_threads(struct java_heap *heap, struct java_objects *threads, bool *is_torn)
{
    struct listing listing = {heap,
                              java_has(heap, java_static_reference(heap, CONTAINERS), SET_MAP)};
    AUTO_OWNER(struct java_objects, list) containers = {0};
    list_set(&listing, java_static_reference(heap, ROOT_THREADS), threads);
    list_set(&listing, java_static_reference(heap, CONTAINERS), &containers);
    VECTOR_EACH (weak, &containers.list) {
        uint64_t container = java_reference(heap, *weak, REFERENCE_TARGET);
        list_set(&listing, java_reference(heap, container, EXECUTOR_THREADS), threads);
        list_set(&listing, java_reference(heap, container, SHARED_THREADS), threads);
    }
    vector_sort_by(&threads->list, ITSELF);
    for (size_t i = 0;
         heap->model->library.at[SCOPE_FLOCK].offset && listing.is_whole && i < threads->list.count;
         i++)
        list_scopes(&listing, threads->list.items[i], threads);
    size_t kept = 0;
    VECTOR_EACH (thread, &threads->list)
        if (java_has(heap, *thread, VIRTUAL_STATE))
            threads->list.items[kept++] = *thread;
    threads->list.count = kept;
    *is_torn = listing.is_torn;
    return listing.is_whole;
}
