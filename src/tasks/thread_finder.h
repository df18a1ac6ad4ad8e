/* From the ways in which runtimes refer to threads to the threads themselves. */
#pragma once

#include "tasks/found_task.h"

/* Set the first three members. The rest is built on first use. */
struct thread_finder {
    const struct thread *threads;
    size_t count;
    const struct arch *arch;
    struct hash_map by_inner_tid;
    struct hash_map by_pointer;
    VECTOR(size_t) without_pointer;
};

/* An index into the threads, or NO_THREAD. */
ssize_t thread_finder_find(struct thread_finder *finder, const struct thread_ref *ref);
void thread_finder_free(struct thread_finder *finder);
