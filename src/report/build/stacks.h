/* From the table of walked stacks and their names to the report's stacks and modules. */
#pragma once

#include "report/report.h"
#include "symbolize/stack_names.h"

/* Set the first four members. */
struct stack_builder {
    const struct stack_table *table;
    const struct stack_names *names;
    struct report_process *process;
    struct arena *arena;
    VECTOR(const struct module *) modules; /* in step with the process's */
    struct report_stack named;    /* the frames of each distinct name, inlined ones first */
    struct hash_map by_name;      /* where in `named` they start */
    struct hash_map module_index; /* from a struct module's address */
    struct hash_map stack_index;  /* from an index in the table */
    struct report_stack unfolded; /* reused, so that a deep recursion costs its memory once */
};

/* The report's index for a stack of the table, which it adds if need be. NO_STACK stays so. */
int stack_builder_add(struct stack_builder *builder, int stored_index);
void stack_builder_free(struct stack_builder *builder);
