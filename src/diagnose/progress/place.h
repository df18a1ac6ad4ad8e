/* Where a task is, as hashes that can be compared between dumps of one process. */
#pragma once

#include "report/report.h"

struct place {
    uint64_t exact; /* the whole stack; 0 for a task without one */
    /* The program's innermost function and its callers: what stays the same as a loop turns. */
    uint64_t loop;
};

struct place place_of(const struct report_process *process, const struct report_stack *stack);

/* The innermost function outside the system's libraries, else the innermost of all, else NULL. */
const char *place_name(const struct report_process *process, const struct report_stack *stack,
                       bool inlined_too);
