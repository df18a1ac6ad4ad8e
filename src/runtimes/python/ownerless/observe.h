/* What Python shows of a hang that has no lock's owner: see tasks/observations.h. */
#pragma once

#include "runtimes/python/world.h"

/* Call it once the threads have their waits. */
void py_observe(struct py_world *world);
