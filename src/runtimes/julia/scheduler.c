#include "runtimes/julia/scheduler.h"

#define MAX_QUEUES 65536
#define MAX_POOLS 16
#define MAX_QUEUED_TASKS 10000000
#define MAX_HEAP_SIZE 256
#define WORD sizeof(uint64_t)

void julia_scheduler_find(struct julia_scheduler *scheduler, struct julia_values *values)
{
    uint64_t base = values->runtime->base_module;
    uint64_t queues = julia_global(values, base, "Workqueues");
    for (uint64_t i = 0; i < MIN(julia_length(values, queues), MAX_QUEUES); i++) {
        uint64_t list = julia_field(values, julia_element(values, queues, i, WORD), "queue");
        if (list)
            hash_map_put(&scheduler->sticky_queues, list, i);
    }

    uint64_t pools = julia_global(values, julia_global(values, base, "Partr"), "heaps");
    for (uint64_t pool = 0; pool < MIN(julia_length(values, pools), MAX_POOLS); pool++) {
        uint64_t heaps = julia_element(values, pools, pool, WORD);
        for (uint64_t i = 0; i < MIN(julia_length(values, heaps), MAX_QUEUES); i++)
            vector_push(&scheduler->heaps, julia_element(values, heaps, i, WORD));
    }
    if (scheduler->heaps.count) {
        scheduler->heap_tasks = julia_field_place(values, scheduler->heaps.items[0], "tasks");
        scheduler->heap_count = julia_field_place(values, scheduler->heaps.items[0], "ntasks");
    }
}

void julia_scheduler_free(struct julia_scheduler *scheduler)
{
    hash_map_free(&scheduler->sticky_queues);
    vector_free(&scheduler->heaps);
}

/* `room` is how many more tasks all the heaps together can have. */
static void mark_heap(const struct julia_scheduler *scheduler, struct julia_census *census,
                      struct span heap, uint64_t *room)
{
    uint64_t count = layout_value(scheduler->heap_count, heap), elements;
    if (count == 0 || count > *room ||
        !memory_read_u64(&census->copier->memory, layout_value(scheduler->heap_tasks, heap),
                         &elements))
        return;
    *room -= count;
    struct span tasks = julia_copy(census->copier, elements, count * WORD);
    for (size_t at = 0; at < tasks.size; at += WORD) {
        struct julia_task *task = julia_census_find(census, layout_word(tasks, at));
        if (task)
            task->in_shared_queue = true;
    }
}

void julia_scheduler_mark(const struct julia_scheduler *scheduler, struct julia_census *census)
{
    size_t size = MAX(scheduler->heap_tasks.offset + scheduler->heap_tasks.size,
                      scheduler->heap_count.offset + scheduler->heap_count.size);
    if (size > MAX_HEAP_SIZE)
        return;
    AUTO_BATCH struct julia_batch heaps = {0};
    VECTOR_EACH (heap, &scheduler->heaps)
        julia_batch_add(&heaps, *heap, size);
    julia_batch_run(&heaps, census->copier);
    uint64_t room = MAX_QUEUED_TASKS;
    for (size_t i = 0; i < heaps.ranges.count; i++)
        mark_heap(scheduler, census, heaps.spans[i], &room);
}

bool julia_is_scheduled(const struct julia_scheduler *scheduler, const struct julia_census *census,
                        const struct julia_task *task)
{
    return task->in_shared_queue ||
           hash_map_find(&scheduler->sticky_queues,
                         julia_get(census->runtime, TASK_QUEUE, task->record));
}
