/* The order in which the tracer reads the threads. docs/capture.md has the reasons. */
#pragma once

#include "capture/tracer.h"

void read_all_threads(struct tracer *tracer);
