/* The tracer's life: whoever is killed, suspended or blocked, the target runs on. */
#pragma once

#include "capture/tracer.h"

/* Runs `job` in a new process or thread, and returns when that is gone. */
MUST_CHECK struct error *tracer_launch(struct tracer *tracer, void (*job)(struct tracer *));

/*
 * Runs `job` in a new thread of the tracer's that has taken its CPU, and waits for it. Only its
 * end can free a thread that was seized and never stopped.
 */
void tracer_run_helper(struct tracer *tracer, void (*job)(struct tracer *, void *), void *argument);

/* A tick ends the calling thread's blocking calls with EINTR. 0 turns it off. */
#define TRACER_TICK (2 * MILLISECOND)
void tracer_set_tick(int64_t period);

/* Lets the calling thread preempt others, as far as we may. */
void tracer_take_cpu(void);
/* Undoes that, and any pinning. */
void tracer_yield_cpu(const struct tracer *tracer);

/* Starts the clock of --max-pause, unless it runs already. */
void tracer_begin_holding(struct tracer *tracer);
/* Stops that clock, unless a thread is still traced. */
void tracer_end_holding(struct tracer *tracer);
/* Seizes the thread. Returns 0 if it may now be interrupted, or errno. */
int tracer_seize(struct tracer *tracer, struct tracee *tracee);
