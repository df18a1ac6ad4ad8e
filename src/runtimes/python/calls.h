/* The interpreter's frames, which are called calls here to tell them from native frames. */
#pragma once

#include "runtimes/python/code.h"
#include "tasks/script_stack.h"
#include "tasks/splice.h"

/* A call is a struct script_call, and this is its code. */
static inline struct py_code *py_code_of(const struct script_call *call)
{
    return call->parsed;
}

/* False if there is no sound call at the address. */
bool py_call_read(struct py_heap *heap, uint64_t address, struct script_call *call);
/* The object in a slot, or 0. Slots above the top of the stack of values are stale. */
uint64_t py_call_slot(struct py_heap *heap, const struct script_call *call, size_t slot);
/* The same, looking into the cell of a variable that an inner function shares. */
uint64_t py_call_variable(struct py_heap *heap, const struct script_call *call, size_t slot);
uint64_t py_call_named(struct py_heap *heap, const struct script_call *call, const char *variable);
/* Whether it is in this function of this file of the standard library. Both are patterns. */
bool py_call_is(const struct script_call *call, const char *library_file, const char *function);

/* The innermost call of which that is true, or NULL. */
const struct script_call *py_find_call(const struct script_stack *stack, const char *library_file,
                                       const char *function);
/* Whether the slot's object counts it among its references. From 3.14 on it may be borrowed. */
bool py_call_owns_slot(struct py_heap *heap, const struct script_call *call, size_t slot);

/* Both replace the stack. */
void py_stack_from_call(struct py_heap *heap, uint64_t innermost, struct script_stack *stack);
/* `was_running` allows for a thread that is just entering the interpreter. */
void py_stack_of_thread(struct py_heap *heap, uint64_t state, bool was_running,
                        struct script_stack *stack);
