/*
 * For how long a thread has not run. The scheduler notes when it last did, by the clock of its CPU.
 * That clock leaves out stolen time and perhaps interrupts, so each CPU's is set differently.
 */
#pragma once

#include "base/vector.h"

#include <sched.h>
#include <sys/types.h>

/* All zeros knows nothing. */
struct sleep_clock {
    VECTOR(int64_t) offsets; /* by CPU: its clock less the monotonic one, or a lower bound */
};

/* Visits those CPUs to read their clocks. One that is barred or too busy gets the lower bound. */
void sleep_clock_init(struct sleep_clock *clock, const cpu_set_t *cpus);
void sleep_clock_free(struct sleep_clock *clock);

static inline bool sleep_clock_is_known(const struct sleep_clock *clock)
{
    return clock->offsets.count;
}

/* On the clock of the CPU that it ran on; 0 if the kernel does not tell. */
int64_t read_last_run(int task_dir, pid_t tid);
/* Never more than the truth. False if it is not known. */
bool sleep_clock_since(const struct sleep_clock *clock, unsigned cpu, int64_t last_run,
                       int64_t *asleep);
