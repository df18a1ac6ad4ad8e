/* Which tasks are ready to run. The queues are Julia values in the module Base. */
#pragma once

#include "runtimes/julia/inventory.h"
#include "runtimes/julia/values.h"

struct julia_scheduler {
    /* Each thread's list of sticky tasks. A task in one has its address in `queue`. */
    struct hash_map sticky_queues;
    /* The priority heaps of the tasks that any thread of a pool may run. */
    VECTOR(uint64_t) heaps;
    struct field_place heap_tasks;
    struct field_place heap_count;
};

/* While the target runs. */
void julia_scheduler_find(struct julia_scheduler *scheduler, struct julia_values *values);
void julia_scheduler_free(struct julia_scheduler *scheduler);

/* Sets in_shared_queue, and gives a plain wait to each task that is in a list. */
void julia_scheduler_mark(const struct julia_scheduler *scheduler,
                          struct julia_inventory *inventory);
bool julia_is_scheduled(const struct julia_scheduler *scheduler,
                        const struct julia_inventory *inventory, const struct julia_task *task);
/* The task's state, unless a thread runs it. */
enum fiber_state julia_resting_state(const struct julia_scheduler *scheduler,
                                     const struct julia_inventory *inventory,
                                     const struct julia_task *task);
