/* Keeps a dump within what the machine and our cgroup, which may be the target's, can spare. */
#pragma once

#include "base/error.h"

/*
 * Call before each dump. From then on an allocation fails before memory runs out, and if it runs
 * out all the same, the kernel kills us first. Fails if there are too few descriptors for a dump.
 */
MUST_CHECK struct error *footprint_restrict(void);
/* Undoes that, for a command that goes on after the dump. */
void footprint_relax(void);
