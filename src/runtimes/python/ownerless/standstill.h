/* A program whose threads all wait for each other, on objects that anyone could reach. */
#pragma once

#include "runtimes/python/world.h"

void py_observe_standstill(struct py_world *world);
