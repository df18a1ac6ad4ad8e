/* Takes parts of one report over into another, which outlives it. */
#pragma once

#include "report/report.h"

/* Set the first three. */
struct stack_copy {
    const struct report_process *from;
    struct report_process *to;
    struct arena *arena;    /* of `to` */
    struct hash_map stacks; /* those that it has copied */
};

/* The index in `to`. Accepts NO_STACK. */
int copy_stack(struct stack_copy *copy, int stack);
/* What a stored report has of it. NULL gives NULL. */
struct wait *copy_wait(struct arena *arena, const struct wait *wait);
struct source_place copy_place(struct arena *arena, struct source_place place);
