/* Up to 3.10 a code object has only a bare name. Its function or generator has the whole one. */
#pragma once

#include "runtimes/python/calls.h"

/* Lengthens the names of the stack's codes, where `live` still shows whose code they are. */
void py_qualify_names(struct py_heap *live, const struct py_stack *stack);
