/* Whether a process has run since some instant. A hung one has not, and needs no second look. */
#pragma once

#include "target/target.h"

struct activity {
    int64_t cpu;     /* -1 if it could not be read */
    uint64_t faults; /* every page that becomes resident counts */
};

struct activity activity_read(const struct target *target);

/*
 * Whether the process has done more than it takes to stop its threads. A thread's time is booked
 * only at a tick, so one that was found running counts too.
 */
bool activity_between(struct activity before, struct activity after, const struct thread *threads,
                      size_t thread_count);
