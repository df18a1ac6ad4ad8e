/* Gives the threads their Python names, frames and waits. */
#pragma once

#include "runtimes/python/world.h"

void py_add_threads(struct py_world *world);
