/* Names an object after a variable or an attribute that holds it. */
#pragma once

#include "runtimes/python/calls.h"

/* Set `live`, and leave the rest zero. */
struct py_variables {
    struct py_heap *live;
    struct hash_map names;   /* by object */
    struct hash_map visited; /* the scopes and objects whose names are in there */
};

/*
 * "ledger", "bank.lock" or "Account.lock", by what the stack's calls can see; or NULL. An object
 * keeps its first name, so that all its waiters call it the same. The string is the heap's.
 */
const char *py_variable_name(struct py_variables *variables, const struct script_stack *stack,
                             uint64_t object);
void py_variables_free(struct py_variables *variables);
