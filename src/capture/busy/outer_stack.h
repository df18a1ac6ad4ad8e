/* The last resort for a running thread whose registers cannot be had. */
#pragma once

#include "capture/tracer.h"

/*
 * Gives each of them the part of its stack that is provably in use, with zeros for the words that
 * keep changing. One that writes nothing to its stack gets none. Stops nothing.
 */
void copy_outer_stacks(struct tracer *tracer, const struct tracees *threads);
