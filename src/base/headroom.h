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
