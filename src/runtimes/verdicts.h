/*
 * Verdicts that rest on a whole heap, such as that nothing can reach an object. One reading of a
 * running process can miss a reference that is on the move, so they are made until they are sure.
 */
#pragma once

#include "runtimes/heap_search.h"

/* The process for one reading. */
struct heap_view {
    struct memory *memory;
    const struct ranges *present; /* the private pages that exist */
    const struct snapshot *snapshot;
    int64_t deadline;
};

struct verdict_on {
    uint64_t key;        /* the task */
    uint64_t stamp;      /* whatever else must stay the same */
    unsigned dependents; /* how many kinds of task are stuck only because this one is */
    uint64_t behind;     /* the key of such a one, which this one depends on, plus 1; or 0 */
};

struct verdicts {
    VECTOR(struct verdict_on) list;
};

struct judge {
    /* Appends. False if this reading can say nothing, as in the middle of a collection. */
    bool (*read)(void *context, const struct heap_view *view, struct verdicts *verdicts);
    void *context;
};

/*
 * Gives those that were all true at one instant, causes first. Where the first has none, that is
 * the only one, and the process is not stopped again. It keeps to the budget of --fibers.
 */
void reach_verdicts(struct process *process, struct task_walk *walk, struct judge judge,
                    struct verdicts *verdicts);
