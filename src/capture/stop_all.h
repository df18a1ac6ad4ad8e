/* Stops by PTRACE_INTERRUPT, wherever a thread is: for --stop all, and for those that cannot
 * notice. */
#pragma once

#include "capture/tracer.h"

/* For --stop all: chooses every thread that can be stopped, as far as --max-pause has room. */
void choose_all_threads(struct tracer *tracer);
/*
 * Chooses those that a signal has stopped in their own code. In the middle of a switch, only their
 * registers say where the fibers are.
 */
void choose_halted_threads(struct tracer *tracer);

/*
 * Takes the instant (hold.h) while the threads with ROLE_HOLD and ROLE_STOP are stopped, if there
 * are any. They end with ROLE_DONE, or ROLE_RUNNING if they must be read in another way.
 */
void stop_chosen_threads(struct tracer *tracer);
