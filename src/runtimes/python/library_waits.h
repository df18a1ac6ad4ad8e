/* The standard library's ways to wait, as its own frames show them. */
#pragma once

#include "runtimes/python/world.h"
#include "tasks/wait_forms.h"

/* A form's tag says which attribute of self has the pthread_t of whom it waits for. */
enum { PY_BY_IDENT = 1, PY_BY_OWNER };

struct py_library_wait {
    const struct wait_form *form; /* NULL if the stack is in none */
    const struct script_call *call;
    uint64_t self; /* or 0 */
};

struct py_library_wait py_library_wait_of(struct py_heap *live, const struct script_stack *stack);
/* Sets all but the holders and a timeout. */
void py_word_library_wait(struct py_world *world, const struct script_stack *stack,
                          const struct py_library_wait *found, struct wait *wait);
