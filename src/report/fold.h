/* Making deep stacks short. */
#pragma once

#include "report/report.h"

/* Replaces each run of repeated frames with one copy and a count. The stack must not be folded. */
void stack_fold(struct report_stack *stack);
/* Leaves at most max_frames (0: all) of a folded stack, from both ends, and counts the rest. */
void stack_trim(struct report_stack *stack, size_t max_frames);
/* How many frames the whole stack stands for. */
uint64_t stack_depth(const struct report_stack *stack);
