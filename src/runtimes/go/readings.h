/*
 * One reading of each goroutine, in which its record and its stack fit together. Those that were
 * not on a thread are read while the process runs, so that the hold does not grow with them.
 */
#pragma once

#include "runtimes/go/machines.h"

struct go_reading {
    struct span record;
    struct span machine; /* that it is on or bound to; or empty */
    struct span stack;   /* from its sp. Empty if the stack is among the snapshot's bytes. */
    uint64_t system_sp;  /* go_system_sp, if it is bound */
    bool is_unsettled;   /* it ran at each look, so only its record is of use */
};

struct go_readings {
    VECTOR(struct go_reading) list; /* in the runtime's order, without the dead */
    bool is_done;
    bool is_damaged;        /* the list makes no sense */
    uint64_t count, missed; /* records */
};

/* From memory that does not change. The spans are the reader's. */
void go_read_at_rest(const struct go_layout *layout, struct copier *reader,
                     struct go_readings *readings);
/* From the running process, apart from those that the snapshot has with their threads. */
void go_read_running(const struct go_layout *layout, struct copier *copier, struct memory *live,
                     struct snapshot *snapshot, struct go_readings *readings);
