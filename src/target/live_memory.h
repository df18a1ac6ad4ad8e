/*
 * Reading a live process's memory without a trace. Private to src/target.
 *
 * process_vm_readv is the faster way, but it faults pages in as the process itself would: it calls
 * a userfaultfd handler and waits for it, and it unshares pages that a forked process has too.
 * /proc/PID/mem does neither. So the first is used only on pages that the process has to itself.
 */
#pragma once

#include "target/target.h"

/* The `read` of a live target's memory. */
size_t live_memory_read(struct memory *self, uint64_t address, void *buffer, size_t size);
/* Notes the mappings of devices, where even a read has effects. They are never read. */
void live_memory_avoid_devices(struct target *target, const struct maps *maps);
