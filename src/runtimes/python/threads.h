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
    uint64_t state; /* its PyThreadState */
    uint64_t interpreter;
    uint64_t pthread;
    const struct thread *thread; /* NULL in a rehearsal */
    struct py_gil gil;
    struct py_stack stack;
    struct py_items managers; /* of its `with` blocks */
    uint64_t futex;           /* that it sleeps on, or 0 */
    uint64_t lock;            /* the object that has this futex, or 0 */
    uint64_t owner;           /* a pthread_t, if that is an RLock */
    uint64_t fingerprint;     /* of its calls as they were read */
    bool has_moved;           /* they do not fit its registers, and were dropped */
    /* From its threading.Thread, after the release. */
    const char *name;
    bool delays_exit;
};

struct py_threads {
    VECTOR(uint64_t) interpreters;
    VECTOR(struct py_thread) list;
    bool is_broken; /* some may be missing */
};

void py_threads_read(struct py_heap *heap, struct task_walk *walk, struct py_threads *threads);
void py_threads_free(struct py_threads *threads);
/* False once its state has been freed and used for something else. */
bool py_thread_lives(struct py_heap *direct, const struct py_thread *thread);
/* Without its frames, name and wait. */
struct found_task py_thread_as_found(const struct py_thread *thread);
