/* Whose code each frame is, and so which frames tell the user where a task is. */
#pragma once

#include "report/report.h"

enum frame_role frame_role_of(const struct report_process *process,
                              const struct report_frame *frame);

/* The trampoline under the innermost signal handler, or NULL. */
const struct report_frame *first_signal_frame(const struct report_stack *stack);
/* The innermost frame from `from` on that is the program's own, or else a library's; or NULL. */
const struct report_frame *first_own_frame(const struct report_stack *stack,
                                           const struct report_frame *from);
/* The one frame from `from` on by which to say where a task is, or NULL. */
const struct report_frame *telling_frame_from(const struct report_stack *stack,
                                              const struct report_frame *from);

static inline const struct report_frame *telling_frame(const struct report_stack *stack)
{
    return telling_frame_from(stack, stack->frames.items);
}

/* What the program's frame has called, if that is a library and has a name; or NULL. */
const struct report_frame *library_call_of(const struct report_stack *stack,
                                           const struct report_frame *own);
/* For a finding, which must not depend on whether libc's lines and inlined calls were read. */
struct source_place place_of_frame(const struct report_stack *stack,
                                   const struct report_frame *frame);
/* How many frames are the program's or its libraries'. */
size_t depth_in_code(const struct report_stack *stack);

/* A frame that an interpreter runs, and so has no pc. */
static inline bool frame_is_script(const struct report_frame *frame)
{
    return frame->origin && !frame->pc;
}

static inline bool stack_has_script(const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames)
        if (frame_is_script(frame))
            return true;
    return false;
}
