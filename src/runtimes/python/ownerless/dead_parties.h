/* Waits that only one thread or process could end, which has died. */
#pragma once

#include "runtimes/python/world.h"

void py_observe_dead_parties(struct py_world *world);
