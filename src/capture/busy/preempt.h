/*
 * Makes a running thread stand still by taking its CPU, which no program can tell from ordinary
 * scheduling. What wakes us decides where the thread is then.
 */
#pragma once

#include "capture/tracer.h"

enum trigger {
    /* A perf sample, which has the thread's registers. It may be in a call. */
    BY_SAMPLE,
    /* A timer on the process's CPU time, which fires as one of its threads returns to user mode. */
    BY_CPU_TIMER,
    /* A tick that found the CPU in user mode. This catches any running thread that is there. */
    BY_TICK,
    /* A timer of our own. The thread may be anywhere, and only its script's frames can be read. */
    BY_NAP,
};

struct preemption {
    struct tracee *tracee;
    enum trigger trigger;
    bool stops;      /* it with ptrace too, if it is outside any call. Else it is not read. */
    bool is_instant; /* see hold.h */
};

/* One try, of some milliseconds. On success a thread has been read, and has ROLE_DONE. */
bool preempt(struct tracer *tracer, struct preemption preemption);
