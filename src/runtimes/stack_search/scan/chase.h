/* Follows pointers during the stop, to stacks that were made in memory that had none. */
#pragma once

#include "runtimes/stack_search/code_index.h"

struct copied_spans {
    VECTOR(struct span) list;
};

/* Copies `wanted`, and adds one span for each of its ranges. */
void copy_and_keep(struct copier *copier, const struct ranges *wanted, struct copied_spans *copied);

/*
 * Copies those pages of `uncopied` that the threads' stacks and `copied` lead to. It gives up after
 * about `patience` bytes without a stack.
 */
void chase_pointers(const struct copied_spans *copied, const struct ranges *uncopied,
                    uint64_t patience, const struct code_index *index, struct copier *copier);
