/* How much more memory we can take before the kernel must kill or throttle, perhaps the target. */
#pragma once

#include "base/macros.h"

/*
 * The least that our control groups and the machine have left, counting the page cache as free.
 * It is measured anew each time, for some tens of microseconds.
 */
size_t headroom_now(void);

/* Whether taking this much leaves as much again, and enough to finish a report. */
bool headroom_allows(size_t bytes);

struct memory_use {
    uint64_t used;  /* without the files that it caches */
    uint64_t limit; /* UINT64_MAX for none */
};

/* Of the cgroup that has the least left. `membership` is the text of /proc/PID/cgroup. */
struct memory_use tightest_memory_group(const char *membership);
