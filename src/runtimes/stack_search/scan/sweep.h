/* Reads large parts of a running process through one small buffer. */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/stack_search/ranges.h"

struct sweep {
    struct process *process;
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
