/* Each distinct stack of a process, stored once. All zeros is an empty table. */
#pragma once

#include "base/hash_map.h"
#include "unwind/trace.h"

#define NO_STACK (-1)

struct stored_stack {
    const struct trace_frame *frames; /* their sp is that of the first task with this stack */
    size_t frame_count;
    enum stack_end end;
};

struct stack_table {
    VECTOR(struct stored_stack) stacks;
    VECTOR(struct code_name) logical_names; /* trace_frame.logical - 1 indexes this */
    struct hash_map by_hash;
    struct hash_map logical_by_hash;
    struct arena arena;
};

/* The index of the stack that equals trace, which is added if it is new. */
int stack_table_add(struct stack_table *table, const struct trace *trace);
/* A frame that has a name and no machine code, such as an interpreter's. Copies the strings. */
struct trace_frame stack_table_logical_frame(struct stack_table *table, struct code_name name);
void stack_table_free(struct stack_table *table);
