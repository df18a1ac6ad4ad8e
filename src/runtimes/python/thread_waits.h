/* What a Python thread waits for, and who has it. */
#pragma once

#include "runtimes/python/world.h"
#include "tasks/claims.h"

/* Set `world`, and leave the rest zero. */
struct py_holders {
    struct py_world *world;
    struct hash_map by_identity; /* threads by their pthread_t, and by their state */
    struct claims claims;        /* of those who are in an object's `with` block, or work on it */
    VECTOR(struct task_link) links;
};

void py_holders_index(struct py_holders *holders);
void py_holders_free(struct py_holders *holders);
/* Sets the wait and its holders, which last until the next call. Leaves native waits alone. */
void py_describe_thread_wait(struct py_holders *holders, const struct py_thread *thread,
                             struct found_task *found);
