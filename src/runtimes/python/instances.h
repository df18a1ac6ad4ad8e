/* Finds the instances of a type that nothing lists. */
#pragma once

#include "runtimes/python/world.h"

/* Appends, as values, all that has the header of one of the types or of their subclasses. */
void py_find_instances(struct py_world *world, const struct py_items *types, const char *what,
                       struct py_items *instances);
/* Whether such an address is a container that the collector knows, and so no chance bytes. */
bool py_is_tracked(struct py_heap *heap, uint64_t object);
