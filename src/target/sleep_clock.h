/* For how long a thread has not run, by the scheduler's own record. */
#pragma once

#include "base/vector.h"

#include <sys/types.h>

/* Each CPU has its own clock, which may stand still in interrupts and while time is stolen. */
struct sleep_clock {
    int64_t offset;       /* of our CPU's clock from the monotonic one */
    VECTOR(int64_t) lags; /* by CPU: how far it can be behind ours. Empty if nothing is known. */
};

void sleep_clock_init(struct sleep_clock *clock);
void sleep_clock_free(struct sleep_clock *clock);

/* A lower bound, for a sleeping thread that last ran on `cpu`. False if the kernel does not tell.
 */
bool sleep_clock_read(const struct sleep_clock *clock, int task_dir, pid_t tid, unsigned cpu,
                      int64_t *asleep);
