/* What is copied during the stop: little if the target has stood still since the search. */
#pragma once

#include "runtimes/stack_search/scan/search.h"

struct copy_plan {
    struct ranges if_still;
    struct ranges blank_margins; /* the zeros in if_still beyond which more were left out */
    struct ranges if_moved;
    /* The resident pages that if_moved leaves out, where pointers are followed. */
    struct ranges rest;
};

/* Returns about how many bytes will be copied. */
size_t copy_plan_make(struct copy_plan *plan, const struct search *search,
                      const struct process *process);
void copy_plan_run(const struct copy_plan *plan, const struct search *search,
                   const struct code_index *index, struct copier *copier);
void copy_plan_free(struct copy_plan *plan);
