/* The outer frames that several stacks of one task have in common: the loop that it is in. */
#pragma once

#include "report/report.h"

struct shared_frame {
    uint64_t function;
    uint64_t place; /* the call that it is at */
};

/* All zeros has seen no stack. The owner frees `list`. */
struct shared_frames {
    VECTOR(struct shared_frame) list; /* outermost first */
    bool has_begun;
    bool has_varied; /* some stack had more frames than those */
};

/* Narrows it to what this stack has too. */
void shared_frames_add(struct shared_frames *shared, const struct report_stack *stack);
/* The deepest that is worth naming, in any of the stacks that were added; or NULL. */
const struct report_frame *shared_frames_deepest(const struct shared_frames *shared,
                                                 const struct report_stack *stack);
