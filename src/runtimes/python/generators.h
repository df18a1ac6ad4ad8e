/* Generators and coroutines, and what a suspended one awaits. */
#pragma once

#include "runtimes/python/calls.h"

enum py_generator_state {
    GENERATOR_IS_NONE, /* another kind of object, or one that has ended */
    GENERATOR_IS_NEW,
    GENERATOR_IS_SUSPENDED,
    GENERATOR_IS_RUNNING,
};

/* Fills `call` unless there is none. */
enum py_generator_state py_generator_call(struct py_heap *heap, uint64_t generator,
                                          struct script_call *call);
/*
 * Replaces the stack with the calls of a coroutine and of all that it awaits, and gives its state.
 * Of a running one it gives only its own call.
 */
enum py_generator_state py_await_chain(struct py_heap *heap, uint64_t coroutine,
                                       struct script_stack *stack);
