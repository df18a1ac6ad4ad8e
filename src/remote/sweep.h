/* Reads large parts of a running process through one small buffer. */
#pragma once

#include "remote/ranges.h"
#include "target/target.h"

struct sweep {
    struct target *target;
    void (*progress)(const char *line);
    int64_t deadline;
    const char *doing; /* for the progress line */
    void (*visit)(void *argument, struct span pages);
    void *argument;
};

/*
 * Visits the ranges, which are whole pages. The short ones come first, since stacks are among them.
 * Returns how many bytes it got through before the deadline, readable or not.
 */
uint64_t sweep_run(const struct sweep *sweep, const struct ranges *ranges);
