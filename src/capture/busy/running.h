/* Reading the threads that run, each in the gentlest way that works. docs/capture.md lists them. */
#pragma once

#include "capture/tracer.h"

/* Catches those asleep that have only woken for a moment. Returns whether any still runs. */
bool any_thread_runs(struct tracer *tracer);

/* Tries to take the instant (hold.h) while running threads stand still. False if none would. */
bool hold_for_instant(struct tracer *tracer);

/* Takes each thread with ROLE_RUNNING. It ends with ROLE_ASLEEP, or with ROLE_DONE, read or not. */
void read_running_threads(struct tracer *tracer);
