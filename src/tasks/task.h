/* The tasks of one process, threads and fibers alike, as the runtimes build them up. */
#pragma once

#include "base/key_map.h"
#include "tasks/observations.h"
#include "tasks/splice.h"
#include "tasks/wait.h"
#include "unwind/unwinder.h"
#include "values/argument_list.h"

#define NO_FIBER (-1)
#define NO_THREAD (-1)

enum fiber_state {
    FIBER_RUNNING,
    FIBER_RUNNABLE,
    FIBER_PARKED,
    FIBER_NEW,
    FIBER_DONE,
    FIBER_FAILED,
    FIBER_STATE_UNKNOWN,
};

/* How much a task can explain about a hang, most first. */
enum relevance {
    RELEVANCE_CAUSE,  /* of a finding */
    RELEVANCE_HOLDER, /* of a lock that another task waits for */
    RELEVANCE_RUNNING,
    RELEVANCE_BLOCKED, /* it cannot finish what it has begun */
    RELEVANCE_WAITING, /* for work or for an answer: that cannot be told */
    RELEVANCE_IDLE,
    RELEVANCE_HOUSEKEEPING, /* it runs none of the program's code */
};

/* A place in the source. All NULL if it is not known. */
struct source_place {
    const char *function;
    const char *file;
    unsigned line;
};

/* A task as its runtime knows it. What it points to is static, or in the report's arena. */
struct task {
    const char *id; /* of a fiber, unique in the process: a number, or an address in hex */
    const char *runtime;
    const char *name; /* or NULL */
    enum fiber_state state;
    pid_t tid;         /* the thread that it runs on or is bound to, or 0 */
    uint64_t sp;       /* or 0 */
    uint64_t base;     /* trace.base, or 0: so that no other runtime lists the stack again */
    int stack;         /* or NO_STACK */
    bool certain;      /* false if it may have been abandoned, or have moved while being read */
    bool has_sticky;   /* the runtime has the notion */
    bool sticky;       /* it cannot move to another thread */
    const char *why;   /* it has no stack */
    const char *entry; /* the function that it starts in, or NULL */
    struct source_place created_by;
    struct wait *wait;     /* or NULL */
    int64_t waited;        /* for at least this long, where the runtime records it; or 0 */
    struct arguments args; /* with --args. Those of a fiber that is on a thread are the thread's. */
    enum relevance relevance; /* not stored: see report/relevance.h */
};

struct thread_task {
    struct task task;   /* a runtime may give it a name and a wait */
    struct trace trace; /* from its registers. A runtime may change it until it is stored. */
    VECTOR(struct script_frame) script_frames; /* to be spliced in then */
    int fiber;                                 /* the one that runs on it, or NO_FIBER */
    const char *global_lock;                   /* the interpreter's lock that it holds, or NULL */
    bool holds_up_loop;                        /* it runs a task or a callback of an event loop */
    int own_stack; /* the stack that it switched away from, or NO_STACK */
};

/* The process after the release. */
struct instant {
    struct snapshot *snapshot;
    struct unwinder *unwinder;
};

/* One stack that is about to be stored. */
struct stack_in_progress {
    struct task *task;
    const struct thread *thread; /* that is on it, or NULL */
    struct trace *trace;
    struct memory *bytes; /* that it was unwound from */
    struct task *fiber;   /* that the thread runs, or NULL */
    /* Where a parked stack was found by search: the addresses of the words that point to it. */
    const uint64_t *handles;
    size_t handle_count;
    struct stack_table *table;
    struct arena *arena; /* the report's */
};

/* A runtime that wants to see every stack, whoever has found it. */
struct stack_visitor {
    void (*visit)(void *state, const struct stack_in_progress *stack);
    void *state;
};

/* Something for which an event loop goes on, and with it the process. */
struct keeper {
    const char *kind;
    struct source_place callback; /* a timer's */
    int64_t length;               /* as that was set */
    bool has_due, has_fd;
    int64_t due; /* from now; 0 if it is overdue */
    uint32_t fd;
    pid_t inner_pid; /* a child's, as its parent sees it */
};

struct tasks {
    struct arena *arena;                /* the report's */
    VECTOR(struct thread_task) threads; /* in step with the snapshot's */
    VECTOR(struct task) fibers;
    struct stack_table stacks;
    const char *main_package; /* where a runtime knows it without any frame: see report.h */
    VECTOR(struct keeper) kept_alive_by;
    struct observations observed;
    VECTOR(struct stack_visitor) visitors;
    struct stack_visitor last_visitor; /* optional: sees each stack as it will be stored */
    struct key_map published_ids;      /* ids that the target chose, and may repeat */
};

/*
 * Adds a fiber that is on the thread with this index, whose stack it shares. Its state is kept,
 * since an idle thread may sit on the stack of a task that waits.
 */
void tasks_add_on_thread(struct tasks *tasks, size_t thread_index, struct task fiber);
/* Shows the stack to the visitors, which may add to it, and returns its index in the table. */
int tasks_store_stack(struct tasks *tasks, struct stack_in_progress stack);
/* Stores the threads' stacks. Call it once, after all runtimes have added their tasks. */
void tasks_finish(struct tasks *tasks, struct snapshot *snapshot);
void tasks_free(struct tasks *tasks);
