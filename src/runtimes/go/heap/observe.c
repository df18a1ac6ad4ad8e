#include "runtimes/go/heap/observe.h"

#include "remote/page_cache.h"
#include "runtimes/go/heap/reachability.h"
#include "runtimes/go/heap/sql_pools.h"
#include "runtimes/go/references.h"

#define USUAL_LEAST_HEAP (4 * MIB)

/* GOMEMLIMIT, or 0. The collector's controller starts with GOGC, that, and a size that GOGC sets.
 */
static uint64_t read_memory_limit(const struct go_image *image, struct memory *live)
{
    AUTO_OWNER(struct go_references, addresses) references = {0};
    go_add_references(image, "runtime.gcinit", &references);
    VECTOR_EACH (address, &references.addresses) {
        struct {
            int32_t percent, padding;
            int64_t limit;
            uint64_t least_heap;
        } controller;
        if (memory_read(live, *address, &controller, sizeof(controller)) && controller.percent &&
            controller.limit > 0 &&
            controller.least_heap == USUAL_LEAST_HEAP * (uint64_t)(int64_t)controller.percent / 100)
            return controller.limit == INT64_MAX ? 0 : (uint64_t)controller.limit;
    }
    return 0;
}

void go_observe(struct go_listing *listing)
{
    struct process *process = listing->code->process;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    struct heap_search search = heap_search_begin(process, NULL);
    struct go_allocator allocator;
    struct go_heap heap = {0};
    struct go_stack_reader stacks = {listing->code, listing->layout};
    bool is_found =
        go_allocator_find(listing->layout, &cache.memory, &search.pages.present, &allocator);
    if (is_found && go_heap_read(&heap, &allocator, &cache.memory, search.deadline)) {
        struct heap_use *use = &listing->walk->tasks->observed.heap;
        use->used += heap.used;
        use->limit = read_memory_limit(listing->layout->image, &cache.memory);
        go_observe_sql_pools(listing, &stacks, &heap, &search, &cache.memory);
    }
    go_heap_free(&heap);
    residency_free(&search.pages);
    if (is_found)
        go_observe_abandoned_waits(listing, &stacks, &allocator);
    go_stack_reader_free(&stacks);
}
