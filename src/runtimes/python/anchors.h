/* Places a thread's Python calls among its native frames. */
#pragma once

#include "runtimes/python/calls.h"
#include "unwind/trace.h"

/* Afterwards each anchor is in a frame of the trace, or is 0, so that no call gets lost. */
void py_anchor_calls(const struct py_build *build, const struct trace *trace,
                     struct py_stack *stack);
