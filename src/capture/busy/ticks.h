/*
 * The scheduler's tick. It counts toward a CPU's user time only if it finds that CPU in user mode,
 * which is the one thing that the kernel tells anybody about where a running thread is.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The time between two ticks, or 0 if we cannot tell when they come. It takes a tick to find out.
 */
int64_t tick_period(void);

/* All zeros is not yet armed. For a thread that is pinned to `cpu`. */
struct tick_watch {
    unsigned cpu;
    int64_t tick;
    uint64_t user_time;
    int64_t own_time;
};

/* Sleeps until shortly before the next tick. False if that went wrong. */
bool tick_watch_arm(struct tick_watch *watch, unsigned cpu, int64_t period);
/* Sleeps once, and is woken by that tick's own interrupt. */
bool tick_watch_await(const struct tick_watch *watch);
/* Whether that tick is known to have found another thread in its own code. */
bool tick_watch_saw_user_mode(const struct tick_watch *watch);
