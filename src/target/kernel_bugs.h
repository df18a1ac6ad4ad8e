/* Bugs and traits of the kernel that we run on, by which a call of ours could do harm. */
#pragma once

#include <stdbool.h>

enum kernel_bug {
    /* CVE-2026-23014: a perf clock event can be freed while its timer is still queued. */
    BUG_PERF_TIMER_OUTLIVES_EVENT,
    /* CVE-2025-38424: a sample in the kernel can read the stack of a process being torn down. */
    BUG_SAMPLE_DURING_EXIT,
    /* A timer on CPU time fires in the tick, wherever the thread is, and not as it leaves the
       kernel. */
    BUG_CPU_TIMERS_IN_TICK,
    /* With PREEMPT_RT a thread of the kernel's sends an overflow's signal, at any later time. */
    BUG_LATE_OVERFLOW_SIGNAL,
};

/* Judged by the release that uname gives, so a distribution's own fix may go unnoticed. */
bool kernel_has_bug(enum kernel_bug bug);
/* The same for a given release, such as "6.1.0-50-arm64", and machine. */
bool release_has_bug(const char *release, const char *machine, enum kernel_bug bug);
