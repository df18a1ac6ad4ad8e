/* The registers and the stack that a task leaves behind when it is switched out. */
#pragma once

#include "runtimes/julia/census.h"

/*
 * Sets saved_stack and registers for each such task whose context is plausible: it resumes in the
 * runtime's library and on the task's own stack. The others keep an empty saved_stack.
 */
void julia_copy_saved_stacks(struct julia_census *census);

/* A task's saved stack as a memory, which has nothing of any other task's. */
struct julia_stack_view {
    struct memory memory;
    struct span stack;
    struct memory *above; /* for a root task, whose oldest frames stay where they are; or NULL */
};

struct julia_stack_view julia_stack_view(const struct julia_task *task, struct memory *snapshot);
