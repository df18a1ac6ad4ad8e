/*
 * The collector's pages of task-sized cells. Only there are the tasks that have not started and
 * those whose stacks are copied.
 */
#pragma once

#include "runtimes/julia/inventory.h"
#include "tasks/task_walk.h"

#define JULIA_PAGE_SIZE (16 * KIB)

/*
 * Made while the target runs. Between collections a thread's list of pages only grows at its head,
 * so the stop need not walk the part that has been seen, however large the heap.
 */
struct julia_heap_survey {
    VECTOR(uint64_t) pages; /* the records of the task-sized ones */
    struct hash_map heads;  /* of the lists */
    bool settled;           /* it is whole, and no collection disturbed it */
    uint64_t collections;
    bool overtaken; /* a thread ran during the stop, and may have been collecting */
};

void julia_heap_survey(struct julia_heap_survey *survey, const struct julia_inventory *inventory,
                       bool is_live);
void julia_heap_survey_free(struct julia_heap_survey *survey);

enum julia_reading {
    JULIA_PLAIN,
    JULIA_ALL_PAGES,        /* the survey's too, even if it seems out of date */
    JULIA_NOTE_COLLECTIONS, /* one since the survey may have torn what was copied before */
};

/* Adds the tasks in those pages, dead ones too. */
void julia_heap_add_tasks(struct julia_inventory *inventory, struct julia_heap_survey *survey,
                          enum julia_reading reading);
