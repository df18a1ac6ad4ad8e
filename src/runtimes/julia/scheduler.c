#include "runtimes/julia/scheduler.h"

#define MAX_QUEUES 65536
#define MAX_POOLS 16
#define MAX_QUEUED_TASKS 10000000
#define MAX_HEAP_SIZE 256
#define WORD sizeof(uint64_t)

void julia_scheduler_find(struct julia_scheduler *scheduler, struct julia_values *values)
{
    uint64_t base = values->build->base_module;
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
static void mark_heap(const struct julia_scheduler *scheduler, struct julia_inventory *inventory,
                      struct span heap, uint64_t *room)
{
    uint64_t count = place_value(scheduler->heap_count, heap), elements;
    if (count == 0 || count > *room ||
        !memory_read_u64(&inventory->copier->memory, place_value(scheduler->heap_tasks, heap),
                         &elements))
        return;
    *room -= count;
    struct span tasks = copy_whole(inventory->copier, elements, count * WORD);
    for (size_t at = 0; at < tasks.size; at += WORD) {
        struct julia_task *task = julia_inventory_find(inventory, record_word(tasks, at));
        if (task)
            task->in_shared_queue = true;
    }
}

void julia_scheduler_mark(const struct julia_scheduler *scheduler,
                          struct julia_inventory *inventory)
{
    size_t size = MAX(scheduler->heap_tasks.offset + scheduler->heap_tasks.size,
                      scheduler->heap_count.offset + scheduler->heap_count.size);
    if (size > MAX_HEAP_SIZE)
        return;
    AUTO_BATCH struct batch heaps = {0};
    VECTOR_EACH (heap, &scheduler->heaps)
        batch_add(&heaps, *heap, size);
    batch_run(&heaps, inventory->copier);
    uint64_t room = MAX_QUEUED_TASKS;
    for (size_t i = 0; i < heaps.ranges.count; i++)
        mark_heap(scheduler, inventory, heaps.spans[i], &room);
    VECTOR_EACH (task, &inventory->tasks) {
        uint64_t queue = julia_get(inventory->build, TASK_QUEUE, task->record);
        if (queue != inventory->build->nothing && scheduler->sticky_queues.count)
            task->wait = (struct wait){.kind = "condition", .address = queue};
    }
}

bool julia_is_scheduled(const struct julia_scheduler *scheduler,
                        const struct julia_inventory *inventory, const struct julia_task *task)
{
    return task->in_shared_queue ||
           hash_map_find(&scheduler->sticky_queues,
                         julia_get(inventory->build, TASK_QUEUE, task->record));
}

enum fiber_state julia_resting_state(const struct julia_scheduler *scheduler,
                                     const struct julia_inventory *inventory,
                                     const struct julia_task *task)
{
    if (task->state == JULIA_STATE_UNKNOWN)
        return FIBER_STATE_UNKNOWN;
    if (task->state != JULIA_RUNNABLE)
        return task->state == JULIA_DONE ? FIBER_DONE : FIBER_FAILED;
    if (!task->started)
        return FIBER_NEW;
    return julia_is_scheduled(scheduler, inventory, task) ? FIBER_RUNNABLE : FIBER_PARKED;
}
