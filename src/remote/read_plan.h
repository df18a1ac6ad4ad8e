/*
 * Following pointers during the stop costs a system call each. So a walk is rehearsed while the
 * target runs, and what it read then is fetched in bulk when the stop begins.
 */
#pragma once

#include "snapshot/copier.h"

/* A memory that notes what is read through it. All zeros is an empty plan. */
struct read_plan {
    struct memory memory;
    struct memory *source;
    VECTOR(struct address_range) ranges;
};

void read_plan_init(struct read_plan *plan, struct memory *source);
/* Sorts and joins the ranges. Returns their total size. */
size_t read_plan_finish(struct read_plan *plan);
void read_plan_free(struct read_plan *plan);

/* The stopped target. What the plan did not foresee is read through the stop's own copier. */
struct planned_copier {
    struct copier copier;
    struct copier *stop;
    const struct read_plan *plan;
    struct span *fetched; /* in step with the plan's ranges */
};

void planned_copier_fetch(struct planned_copier *planned, const struct read_plan *plan,
                          struct copier *stop);
void planned_copier_free(struct planned_copier *planned);
