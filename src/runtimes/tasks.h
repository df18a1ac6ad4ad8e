/* The threads' stacks and the fibers of one process, as the providers build them up. */
#pragma once

#include "unwind/stack_table.h"

#include <sys/types.h>

#define NO_FIBER (-1)

enum fiber_state {
    FIBER_RUNNING,
    FIBER_RUNNABLE,
    FIBER_PARKED,
    FIBER_NEW,
    FIBER_DONE,
    FIBER_FAILED,
    FIBER_STATE_UNKNOWN,
};

/* What the runtime says that a fiber waits for. */
struct fiber_wait {
    const char *kind;         /* "mutex", "chan receive"…; NULL if it says nothing */
    const char *object;       /* a name, or NULL */
    uint64_t address;         /* or 0 */
    const char *holder_fiber; /* the id of the one fiber that can end the wait, or NULL */
    pid_t holder_inner_tid;   /* or the one thread, by the process's own ID for it; or 0 */
    bool timed;
};

/* A place in the source. All NULL if it is not known. */
struct source_place {
    const char *function;
    const char *file;
    unsigned line;
};

/* Strings are static or in the task list's arena. */
struct fiber {
    const char *id; /* unique in the process: a number, or an address in hex */
    const char *runtime;
    const char *name; /* or NULL */
    enum fiber_state state;
    pid_t tid;         /* the thread that it runs on or is bound to, or 0 */
    uint64_t sp;       /* or 0 */
    uint64_t base;     /* trace.base, or 0: so that no other provider lists the stack again */
    int stack;         /* in the stack table, or NO_STACK */
    const char *why;   /* it has no stack */
    bool certain;      /* false where memory cannot tell it from an abandoned one */
    bool has_sticky;   /* the runtime has the notion */
    bool sticky;       /* it cannot move to another thread */
    const char *entry; /* the function that it starts in, or NULL */
    struct source_place created_by;
    struct fiber_wait wait;
};

struct thread_task {
    struct trace trace; /* from its registers. A provider may change it; it is stored afterwards. */
    int fiber;          /* the one that runs on it, or NO_FIBER */
    int own_stack;      /* the stack that it switched away from, or NO_STACK */
};

struct tasks {
    VECTOR(struct thread_task) threads; /* in step with the snapshot's */
    VECTOR(struct fiber) fibers;
    struct stack_table stacks;
    struct arena arena;
};

/*
 * Adds a fiber that is on the thread with this index, whose stack it shares. Its state is kept,
 * since an idle thread may sit on the stack of a task that waits.
 */
void tasks_add_on_thread(struct tasks *tasks, size_t thread_index, pid_t tid, struct fiber fiber);
void tasks_free(struct tasks *tasks);
