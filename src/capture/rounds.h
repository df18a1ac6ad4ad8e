/* The order in which the tracer reads the threads. docs/capture.md has the reasons. */
#pragma once

#include "capture/tracer.h"

void read_all_threads(struct tracer *tracer);
/*
 * The same for a process whose threads all sleep throughout. It traces nothing, so it needs no
 * process of its own. With any other it soon gives up, and leaves the workspace unfinished.
 */
void read_threads_at_rest(struct tracer *tracer);
