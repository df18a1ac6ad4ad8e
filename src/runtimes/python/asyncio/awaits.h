/* What a task awaits, and which other tasks must act for that. */
#pragma once

#include "runtimes/python/fibers.h"
#include "tasks/claims.h"

/* Set the first two, and leave the rest zero. */
struct py_awaits {
    struct py_world *world;
    const struct py_fibers *tasks;
    struct claims claims;  /* of the tasks that are in an object's `async with` block */
    struct hash_map timed; /* the tasks that a timeout will cancel */
    VECTOR(struct task_link) links;
};

void py_awaits_index(struct py_awaits *awaits);
void py_awaits_free(struct py_awaits *awaits);
/* Sets the wait and its holders, which last until the next call. */
void py_describe_await(struct py_awaits *awaits, const struct py_fiber *task,
                       struct found_task *found);
