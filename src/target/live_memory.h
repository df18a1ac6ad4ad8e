/*
 * Reading a live process's memory without a trace.
 *
 * process_vm_readv is the faster way, but it faults pages in as the process itself would: it calls
 * a userfaultfd handler and waits for it, and it unshares pages that a forked process has too.
 * /proc/PID/mem does neither. So the first is used only on pages that the process has to itself.
 */
#pragma once

#include "target/target_record.h"

#include <sys/uio.h>

/* The `read` of a live target's memory. */
size_t live_memory_read(struct memory *self, uint64_t address, void *buffer, size_t size);
/* Notes the mappings of devices, where even a read has effects, and of dead mounts. They are never
 * read. */
void live_memory_avoid_devices(struct target *target, const struct maps *maps);

/* Whether the address space that was opened is still there: no exit and no exec since. */
bool target_is_same_program(const struct target *target);

/*
 * Reads the ranges into one buffer, faster than one by one, and stops at the first byte that cannot
 * be read. Returns how many it got. Takes at most IOV_MAX.
 */
size_t target_read_vector(struct target *target, void *buffer, const struct iovec *ranges,
                          size_t count);

/* /proc/PID/pagemap, which the target keeps open; or -1 with errno. */
int target_pagemap(struct target *target);
