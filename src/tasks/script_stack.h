/* The calls of an interpreter that keeps them apart from the native stack. */
#pragma once

#include "tasks/interpreter_runs.h"
#include "tasks/task_walk.h"

#define MAX_SCRIPT_CALLS 100000

struct script_call {
    uint64_t record; /* the interpreter's own frame */
    uint64_t code;
    uint64_t instruction;  /* 0 in a function that is written in C */
    uint64_t owner, stamp; /* optional: to tell later whether `code` has been freed since */
    bool opens_run;        /* native code has called it, through the interpreter's loop */
    bool is_new;           /* it has not reached its first instruction */
    uint32_t offset;       /* optional: of the instruction, in its code */
    void *parsed;          /* optional: what the runtime has read of `code` */
    /* Left out while it has no function. Where no call opens a run, it may have its own anchor. */
    struct script_frame shown;
};

/* All zeros is an empty one. */
struct script_stack {
    VECTOR(struct script_call) calls; /* innermost first */
    bool is_broken;                   /* some are missing */
};

uint64_t script_stack_fingerprint(const struct script_stack *stack);
/* Adds a thread with these calls, or a fiber that has no native stack. As walk_add. */
bool script_stack_add(const struct script_stack *stack, const struct interpreter_loop *loop,
                      struct task_walk *walk, struct found_task *found);
/*
 * For a parked stack, whose calls were read from `live` after the release. If it has run since,
 * it stays as it is, and its fiber is marked uncertain. Returns whether they were spliced in.
 */
bool script_stack_splice(const struct script_stack *stack, const struct interpreter_loop *loop,
                         const struct stack_in_progress *parked, struct memory *live);
