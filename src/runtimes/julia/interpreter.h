/* Frames for interpreted code, which as a rule is a script's top level. */
#pragma once

#include "runtimes/julia/census.h"
#include "runtimes/julia/values.h"

/* Inserts them into the task's trace. `stack` is the memory that it was unwound from. */
void julia_add_interpreted_frames(struct julia_values *values, const struct julia_task *task,
                                  struct memory *stack, struct stack_table *table,
                                  struct trace *trace);
