/* Reads large parts of a running process through one small buffer. */
#pragma once

#include "runtimes/native/ranges.h"
#include "runtimes/provider.h"

struct sweep {
    struct runtime_context *context;
    int pagemap;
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

/*
 * process_vm_readv is the faster way to read, but it pins pages, and the kernel gives the target
 * its own copy of a pinned page that it shares with a forked process. This leaves such a page
 * shared.
 */
size_t read_without_unsharing(struct target *target, uint64_t address, void *buffer, size_t size);
