/* The structures of a toy interpreter, whose coroutines have no machine stacks. */
#ifndef INTERPRETER_H
#define INTERPRETER_H

#include <stdint.h>

struct call {
    const struct call *caller;
    const char *function;
    const char *file;
    uint32_t line;
};

struct coroutine {
    const struct coroutine *next;
    uint64_t id;
    const char *name;
    const struct call *innermost;
    const struct coroutine *awaited; /* or NULL if it can run */
};

extern const struct coroutine *all_coroutines;

#endif
