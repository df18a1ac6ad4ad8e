/* What a capture is asked to do. */
#pragma once

#include "base/hash_map.h"
#include "snapshot/copier.h"

enum stop_mode {
    STOP_SAFE, /* only running threads, between their calls, and if that disturbs no other */
    STOP_ALL,
    STOP_NONE, /* and none is sampled */
};

struct capture_options {
    enum stop_mode stop;
    int64_t max_pause;
    bool counters; /* read every thread's counters after the dump too */
    /*
     * Trace from a thread instead of a child process, for a caller that Yama admits only as the
     * target's ancestor. No timer can then kill the tracer, which keeps its deadline by itself.
     */
    bool trace_from_thread;
};

struct capture_request {
    const struct capture_options *options;
    int64_t deadline;
    size_t unbounded_stack_limit; /* bytes to copy of a stack whose top is not known */
    /* The runtimes' part; may be NULL. */
    void (*copy_more)(void *argument, struct copier *copier, enum copy_scope scope);
    void *argument;
    size_t more_bytes;       /* about how much it will copy */
    bool copies_threads;     /* COPY_THREAD does something */
    bool has_own_frames;     /* and is of use without the thread's registers */
    bool has_parked_tasks;   /* whose copy is true only if no thread runs meanwhile */
    bool copies_all_in_stop; /* however long that takes, since a copy ahead has lost tasks */
    /* By tid, pointers to counters; or NULL. A thread that still has those is not read. */
    const struct hash_map *resting;
    int spare_signal; /* that the program's runtime expects to get for no reason, or 0 */
};
