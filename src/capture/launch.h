/* The tracer's life: whoever is killed, suspended or blocked, the target runs on. */
#pragma once

#include "capture/tracer.h"

/* Runs `job` in a new process or thread, and returns when that is gone. */
MUST_CHECK struct error *tracer_launch(struct tracer *tracer, void (*job)(struct tracer *));

/* Starts the clock of --max-pause, unless it runs already. */
void tracer_begin_holding(struct tracer *tracer);
/* Stops that clock, unless a thread is still traced. */
void tracer_end_holding(struct tracer *tracer);
/* Seizes the thread. Returns 0 if it may now be interrupted, or errno. */
int tracer_seize(struct tracer *tracer, struct tracee *tracee);
