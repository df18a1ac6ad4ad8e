/* The ptrace stop, for the threads that have been chosen for it. */
#pragma once

#include "capture/tracer.h"

/* For --stop all: chooses every thread that can be stopped, as far as --max-pause has room. */
void choose_all_threads(struct tracer *tracer);
/*
 * Chooses those that a signal has stopped in their own code, which cannot notice. In the middle of
 * a switch, only their registers say where the fibers are.
 */
void choose_halted_threads(struct tracer *tracer);
/* Takes back the choice of each thread whose tracing could disturb another, or shields that one. */
void avoid_stray_signals(struct tracer *tracer);

/*
 * Stops, copies and releases the threads with ROLE_HOLD and ROLE_STOP, if there are any. They end
 * with ROLE_DONE, or ROLE_RUNNING if they must be read in another way. If this is the dump's
 * instant, the runtimes copy in it.
 */
void stop_the_world(struct tracer *tracer, bool is_instant);
