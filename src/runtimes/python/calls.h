/* The interpreter's frames, which are called calls here to tell them from native frames. */
#pragma once

#include "runtimes/python/code.h"
#include "tasks/splice.h"

struct py_call {
    uint64_t address;
    struct py_code *code;
    uint64_t offset;      /* of the instruction that it is at */
    uint64_t instruction; /* its address */
    uint64_t anchor;      /* an address in the native frame that runs it, or 0 */
    bool has_started;
};

/* All zeros is an empty one. */
struct py_stack {
    VECTOR(struct py_call) calls; /* innermost first */
    bool is_broken;               /* a call that is unsound ends it early */
};

#define AUTO_STACK AUTO_FREE

/* False if there is no sound call at the address. */
bool py_call_read(struct py_heap *heap, uint64_t address, struct py_call *call);
/* The object in a slot, or 0. Slots above the top of the stack of values are stale. */
uint64_t py_call_slot(struct py_heap *heap, const struct py_call *call, size_t slot);
/* The same, looking into the cell of a variable that an inner function shares. */
uint64_t py_call_variable(struct py_heap *heap, const struct py_call *call, size_t slot);
uint64_t py_call_named(struct py_heap *heap, const struct py_call *call, const char *variable);
/* Whether it is in this function of this file of the standard library. Both are patterns. */
bool py_call_is(const struct py_call *call, const char *library_file, const char *function);

/* Both replace the stack. */
void py_stack_from_call(struct py_heap *heap, uint64_t innermost, struct py_stack *stack);
/* `was_running` allows for a thread that is just entering the interpreter. */
void py_stack_of_thread(struct py_heap *heap, uint64_t state, bool was_running,
                        struct py_stack *stack);

uint64_t py_call_fingerprint(const struct py_call *call);
uint64_t py_stack_fingerprint(const struct py_stack *stack);
/* The caller frees them. Their strings are the heap's. */
struct script_frame *py_stack_frames(const struct py_stack *stack, unsigned minor);
