/* The stack of a task that is switched out. */
#pragma once

#include "tasks/task.h"

/* How a whole stack is told from one that ends early. */
enum stack_root {
    ROOT_RULE_OR_ZERO, /* by its unwind rule, or by a return address of 0 */
    ROOT_RULE,
    ROOT_TOP, /* by being at the top of its extent: no rule marks the first frame */
};

struct saved_stack {
    uint64_t pc;
    uint64_t sp;                       /* 0 if the task has left no context */
    uint64_t fp;                       /* or 0 */
    const struct registers *registers; /* if more than those three are known; or NULL */
    uint64_t link; /* the link register, of a function that has not saved it yet; or 0 */
    bool exact_pc;
    enum stack_root root;
    /* Where the stack lies. `start` may be 0. With a start, a thread that is in it runs the task.
     */
    struct address_range extent;
    /* Set if the runtime has read the bytes itself, since it keeps them elsewhere. They start at
     * sp. */
    struct span bytes;
    bool goes_on_in_place; /* above those bytes, the rest is where it belongs */
};

/* A stack's bytes as a memory. */
struct stack_view {
    struct memory memory;
    struct span bytes;
    struct memory *rest; /* or NULL */
};

struct stack_view saved_stack_view(const struct saved_stack *stack, struct memory *snapshot);
/* Replaces trace. */
void saved_stack_unwind(const struct instant *instant, const struct saved_stack *stack,
                        struct trace *trace);
/* For ROOT_TOP: drops the frames that were made up of what lies above `top`. */
void end_at_stack_top(struct unwinder *unwinder, struct trace *trace, uint64_t top);
