/* Follows a future to what it awaits, by its type in DWARF. Use it under the module's guard. */
#pragma once

#include "modules/module.h"
#include "tasks/splice.h"
#include "values/types.h"

#define TOKIO_LABEL "tokio"

/* Set the first two. What is worked out for a type is kept, since tasks are many and types few. */
struct future_reader {
    struct module *module;
    struct memory *memory;
    struct hash_map plans, vtables;
    struct arena arena;
};

struct await_chain {
    VECTOR(struct script_frame) frames; /* outermost first */
    const char *leaf;                   /* the type of what it ends in, with its path; or NULL */
    uint64_t joined;                    /* the task, if that is a JoinHandle */
    bool is_new, is_timed;
};

/* Replaces the chain. */
void future_follow(struct future_reader *reader, Dwarf_Die *type, uint64_t address,
                   struct await_chain *chain);
void future_reader_free(struct future_reader *reader);
