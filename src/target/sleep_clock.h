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

static inline bool sleep_clock_is_known(const struct sleep_clock *clock)
{
    return clock->lags.count;
}

/* When a thread last ran, on its CPU's clock; or 0 if the kernel does not tell. */
int64_t read_last_run(int task_dir, pid_t tid);
/* A lower bound on the time since then. False if it is not known. */
bool sleep_clock_since(const struct sleep_clock *clock, unsigned cpu, int64_t last_run,
                       int64_t *asleep);
