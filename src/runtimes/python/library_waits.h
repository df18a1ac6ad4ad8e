/* The standard library's ways to wait, as its own frames show them. */
#pragma once

#include "runtimes/python/world.h"

struct py_wait_form {
    const char *file;
    const char *function;
    const char *kind; /* NULL for a helper of another */
    enum wait_class class;
    const char *words;            /* or NULL: "waiting in FUNCTION", and "on NAME" for a method */
    const char *holder_attribute; /* of self: the pthread_t of whom it waits for */
    bool is_idle;
};

struct py_library_wait {
    const struct py_wait_form *form; /* NULL if the stack is in none */
    const struct py_call *call;
    uint64_t self; /* or 0 */
};

struct py_library_wait py_library_wait_of(struct py_heap *live, const struct py_stack *stack);
/* Sets all but the holders and `timed`. */
void py_word_library_wait(struct py_world *world, const struct py_stack *stack,
                          const struct py_library_wait *found, struct wait *wait);
