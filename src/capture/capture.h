/* From a live process to a snapshot, with the least touch. The only user of ptrace. */
#pragma once

#include "base/warnings.h"
#include "snapshot/copier.h"
#include "target/target.h"

enum stop_mode {
    STOP_SAFE, /* only threads that run their own code, and whose stop disturbs no other */
    STOP_ALL,
    STOP_NONE, /* and none is sampled */
};

struct capture_options {
    enum stop_mode stop;
    int64_t max_pause;
    bool counters; /* read every thread's counters, and how long it has slept */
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
    /* Called while the world is stopped; may be NULL. */
    void (*copy_more)(const void *argument, struct copier *copier);
    const void *argument;
    size_t more_bytes; /* about how much it will copy */
};

/* Begins in the background what a capture would otherwise wait for. */
void capture_warm_up(const struct target *target, const struct capture_options *options);

/* Fills an empty snapshot with the maps. Stops nothing. */
MUST_CHECK struct error *capture_survey(struct target *target, struct snapshot *snapshot);

/*
 * Completes a surveyed snapshot. However it ends, the target has been released. ERROR_GONE means
 * that the process exited or called exec meanwhile.
 */
MUST_CHECK struct error *capture(struct target *target, const struct capture_request *request,
                                 struct snapshot *snapshot, struct warnings *warnings);

/*
 * Gets all the registers of the snapshot's threads that have `lacks_registers`, and clears that:
 * from the kernel where we may, else by a stop where that is harmless.
 */
void capture_full_registers(struct target *target, const struct capture_request *request,
                            struct snapshot *snapshot);

/* Instead of all these, for a target that is a core file. The snapshot borrows from the target. */
void capture_from_core(const struct target *target, struct snapshot *snapshot,
                       struct warnings *warnings);

/* Reads the threads' `after` counters, once those that were only woken by the stop sleep again. */
void capture_counters_after(const struct target *target, struct snapshot *snapshot);
