/* /proc gives few of a sleeper's registers. Where a walk needs another, a stop gets it. */
#pragma once

#include "capture/tracer.h"

/*
 * Copies the snapshot's threads into the workspace. Of those with `lacks_registers`, it stops one
 * at a time each that has not moved and that will go on exactly as it was.
 */
void fetch_full_registers(struct tracer *tracer);
