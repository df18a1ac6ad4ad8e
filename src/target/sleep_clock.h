/*
 * For how long a thread has not run. The scheduler notes when it last did, by the clock of its CPU.
 * That clock leaves out stolen time and perhaps interrupts, so each CPU's is set differently.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct sleep_clock;

/*
 * Visits those CPUs to read their clocks, unless that has just been done. One that is barred or too
 * busy gets a lower bound. NULL if the kernel does not tell. It lasts until the next call.
 */
const struct sleep_clock *sleep_clock_for(const cpu_set_t *cpus);

/* On the clock of the CPU that it ran on; 0 if the kernel does not tell. */
int64_t read_last_run(int task_dir, pid_t tid);
/* Never more than the truth. False if it is not known. */
bool sleep_clock_since(const struct sleep_clock *clock, unsigned cpu, int64_t last_run,
                       int64_t *asleep);
