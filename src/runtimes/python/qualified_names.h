/* Up to 3.10 a code object has only a bare name. Its function or generator has the whole one. */
#pragma once

#include "runtimes/python/calls.h"

/* Sets the calls' frames. A name is made whole where `live` still shows whose code it is. */
void py_name_calls(struct py_heap *live, struct script_stack *stack);
