/* The interpreters' threads: all that must be read in the stop, and nothing else. */
#pragma once

#include "runtimes/python/calls.h"
#include "tasks/task_walk.h"

struct py_gil {
    uint64_t address;
    uint64_t last_holder; /* a thread's state */
    uint64_t switches;    /* from one holder to another */
    bool is_locked;
};

struct py_thread {
    struct thread_record record; /* if it has moved, its calls are dropped */
    uint64_t state;              /* its PyThreadState */
    uint64_t interpreter;
    uint64_t pthread;

    struct py_gil gil;
    struct script_stack stack;
    struct py_items managers; /* of its `with` blocks */
    uint64_t futex;           /* that it sleeps on, or 0 */
    uint64_t lock;            /* the object that has this futex, or 0 */
    uint64_t owner;           /* a pthread_t, if that is an RLock */

    /* From its threading.Thread, after the release. */
    const char *name;
    bool delays_exit;
};

/* The state of the reader of threads. Set the heap's build. */
struct py_threads {
    struct py_heap heap;
    VECTOR(uint64_t) interpreters;
    struct py_thread *items; /* while they are described */
    size_t count;
    bool is_broken; /* some may be missing */
};

static inline struct task_id py_task_id(const struct py_thread *thread)
{
    return (struct task_id){thread->record.thread->tid};
}

extern const struct thread_reader py_thread_reader;

/* False once its state has been freed and used for something else. */
bool py_thread_lives(struct py_heap *direct, const struct py_thread *thread);
