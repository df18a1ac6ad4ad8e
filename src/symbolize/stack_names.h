/* The stage that names frames: each distinct address of a process's stacks, once. */
#pragma once

#include "base/key_map.h"
#include "symbolize/symbolize.h"
#include "unwind/stack_table.h"

struct named_frame {
    struct code_names names;
    const struct module *module; /* or NULL */
    uint64_t address;            /* 0 for a logical frame */
    bool is_folded;              /* so its name depends on its caller */
    bool is_inlined;             /* a logical frame that is inlined into the next */
};

/* All zeros is an empty one. */
struct stack_names {
    VECTOR(struct named_frame) list;
    struct hash_map by_address;
    struct key_map by_call; /* for folded code: by its address and its caller's */
    struct arena arena;
};

/* Borrows from the table and the modules. */
void name_stacks(struct stack_names *names, const struct stack_table *table,
                 const struct code_sources *sources, const struct module_set *modules,
                 const struct maps *maps);
/* The index in `list` of a frame of that table. */
size_t stack_names_find(const struct stack_names *names, const struct stored_stack *stack,
                        size_t frame);
void stack_names_free(struct stack_names *names);
