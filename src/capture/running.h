/* Reading the threads that run, without stopping them. */
#pragma once

#include "capture/tracer.h"

/*
 * Takes each thread with ROLE_RUNNING. It is caught asleep (ROLE_ASLEEP), or else sampled if that
 * is possible, and then is either found to run only its own code (ROLE_STOP) or left (ROLE_DONE).
 */
void read_running_threads(struct tracer *tracer);
