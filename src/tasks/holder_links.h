/* Gives waits their holders, which a runtime may list after their waiters. */
#pragma once

#include "tasks/task.h"

/* Tells a task from all others in the process. A key of 0 is none. */
struct task_identity {
    uint64_t key;
    unsigned copy;
    const char *runtime;
};

/* All zeros is an empty one. */
struct holder_links {
    VECTOR(struct offered_holder) offered;
    VECTOR(struct wanted_holder) wanted;
};

/* One of `thread` and `fiber` is an index, and the other is -1. */
void holder_links_offer(struct holder_links *links, struct task_identity identity, ssize_t thread,
                        int fiber);
/* The holder is that task, or if identity is 0 that thread. One wait's holders come in a row. */
void holder_links_want(struct holder_links *links, struct wait *wait, struct task_identity identity,
                       ssize_t thread);
/* A wait with a holder that is not there, or is there twice, is not certain. Frees the links. */
void holder_links_finish(struct holder_links *links, struct tasks *tasks);
