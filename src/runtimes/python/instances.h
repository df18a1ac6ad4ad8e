/* Finds the instances of a type that nothing lists, by a search of the process's memory. */
#pragma once

#include "runtimes/python/world.h"

/*
 * Appends, as values, all that has the header of one of the types or of their subclasses. That
 * includes what has been freed. False if the time ran out first.
 */
bool py_find_instances(struct py_world *world, const struct py_items *types,
                       struct py_items *instances);
