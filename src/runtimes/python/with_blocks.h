/* The `with` blocks that are in progress. They are all that shows who has a plain lock. */
#pragma once

#include "runtimes/python/calls.h"

/* Appends their context managers, as values. */
void py_list_managers(struct py_heap *heap, const struct script_stack *stack,
                      struct py_items *managers);
/*
 * Adds what the managers stand for: a Condition's lock, and the blocks within a @contextmanager.
 * Takes out the lock that a Condition.wait on the stack has let go.
 */
void py_resolve_managers(struct py_heap *live, const struct script_stack *stack,
                         struct py_items *managers);
