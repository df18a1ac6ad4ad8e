/* What a Java thread waits for, and who has it. */
#pragma once

#include "runtimes/hotspot/threads.h"
#include "tasks/claims.h"

/* Set the first three, and leave the rest zero. */
struct java_owners {
    const struct java_model *model;
    struct task_walk *walk;
    const struct java_threads *threads;
    struct hash_map by_identity;  /* threads, by their addresses and their IDs as owners */
    struct claims fast_locks;     /* by the tasks' keys */
    struct hash_map initializing; /* see class_init.h */
    struct task_link link;
};

/* `heap` is the view in which the threads were read. */
void java_owners_index(struct java_owners *owners, struct java_heap *heap);
void java_owners_add_fast_lock(struct java_owners *owners, struct java_heap *heap, uint64_t object,
                               uint64_t key);
void java_owners_free(struct java_owners *owners);

/* A stack's Java functions, innermost first. */
struct java_functions {
    VECTOR(const char *) list;
};

/*
 * For a task that sleeps. Sets all of its wait but a timeout, unless that is no wait of Java's. Its
 * holder lasts until the next call.
 */
void java_describe_wait(struct java_owners *owners, const struct java_blocker *blocker,
                        const struct java_functions *functions, struct found_task *found);
/* Whether a function is of the Java library. */
bool java_is_library(const char *function);
/* Whether it is entering a monitor that another task has. */
bool java_is_locked_out(struct java_owners *owners, const struct java_thread *thread);
