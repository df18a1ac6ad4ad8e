/* Frames for interpreted code, which as a rule is a script's top level. */
#pragma once

#include "runtimes/julia/inventory.h"
#include "runtimes/julia/values.h"

struct julia_frames {
    VECTOR(struct script_frame) list;
};

/* Replaces `frames` with the task's. Their strings last as long as `values`. */
void julia_interpreted_frames(struct julia_values *values, const struct julia_task *task,
                              struct memory *stack, struct julia_frames *frames);
