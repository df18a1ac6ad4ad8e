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

/* A frame that a runtime names itself, such as an interpreter's. */
struct logical_frame {
    struct code_name name;
    const char *origin;   /* the runtime */
    const char *assembly; /* its library, or NULL */
    bool is_inlined;      /* into the next frame */
};

struct stack_table {
    VECTOR(struct stored_stack) stacks;
    VECTOR(struct logical_frame) logical_frames; /* trace_frame.logical - 1 indexes this */
    struct hash_map by_hash;
    struct hash_map logical_by_hash;
    struct arena arena;
};

/* The index of the stack that equals trace, which is added if it is new. */
int stack_table_add(struct stack_table *table, const struct trace *trace);
/* Copies the strings. */
struct trace_frame stack_table_logical_frame(struct stack_table *table, struct logical_frame frame);
void stack_table_free(struct stack_table *table);
