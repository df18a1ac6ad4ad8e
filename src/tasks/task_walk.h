/*
 * A runtime finds its tasks with one plain function, which runs in several passes. In the stop,
 * all that it reads is copied. In the final pass it reads that copy, and only then do its tasks and
 * warnings count.
 */
#pragma once

#include "remote/memory_copier.h"
#include "remote/read_plan.h"
#include "tasks/interpreter_runs.h"
#include "tasks/thread_finder.h"

#define MAX_TASKS 4000000

enum walk_pass {
    PASS_REHEARSAL, /* before the stop, to learn what to copy in bulk */
    PASS_STOP,      /* in the tracer, as a rule another process: only what is read survives */
    PASS_RECHECK,   /* just after the release, if it has fibers that may have run meanwhile */
    PASS_FINAL,
};

struct task_walk {
    enum walk_pass pass;
    struct copier *reader;
    struct warnings *warnings; /* dropped except in the final pass */
    bool wants_fibers;         /* false under --fibers none */
    enum copy_scope scope;     /* in the stop */
    /* In the final pass. */
    const struct instant *instant;
    struct tasks *tasks;
    bool is_torn; /* see walk_warn_of_loss */
    size_t moved; /* how many fibers are uncertain, or have no stack, for running meanwhile */
};

/* May change `found`. False when the walk must end: there is no time or room for more. */
bool walk_add(struct task_walk *walk, struct found_task *found);
/*
 * In the final pass. A fiber has moved if it was another, or was gone, when it was read again. A
 * thread has if this record is not the one that was copied while it stood still.
 */
bool walk_saw_move(struct task_walk *walk, const struct found_task *found);
/*
 * Warns that tasks are missing since their records did not fit together. If a thread that ran
 * during the copy can be the cause, the warning says so, and the process may be captured again.
 */
void walk_warn_of_loss(struct task_walk *walk, const char *code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Whether only the records of walk_thread_keys are to be read, and no list of threads. */
static inline bool walk_is_of_one_thread(const struct task_walk *walk)
{
    return walk->pass == PASS_STOP && walk->scope == COPY_THREAD;
}

struct thread_keys {
    VECTOR(uint64_t) list;
};

/*
 * The keys of threads' records that must be read, whether or not the runtime's list has them: the
 * one thread's, or in the final pass those of all that stood still. The caller frees them.
 */
struct thread_keys walk_thread_keys(struct task_walk *walk, const char *runtime);
/*
 * At the end of the final pass. A thread that is in the interpreter, and has no record that has not
 * moved, gets an incomplete stack.
 */
void walk_check_scripts(struct task_walk *walk, const struct interpreter_loop *loop,
                        const char *language);
/* The thread, or NULL. There are none in a rehearsal. */
const struct thread *walk_thread(struct task_walk *walk, const struct thread_ref *ref);
/* In the final pass: the thread's native frames. */
struct trace *walk_trace(struct task_walk *walk, const struct thread *thread);
/* A copy of a string that lasts as long as the report. NULL except in the final pass. */
const char *walk_keep(struct task_walk *walk, const char *string);
/* Says that the spans which the reader has given so far are no longer needed. */
void walk_forget(struct task_walk *walk);

struct known_thread {
    uint64_t tid, key;
};

/* Runs the passes of one walk. Set the first five members. */
struct walker {
    void (*walk)(void *state, struct task_walk *walk);
    void *state;
    bool follows_pointers; /* it reads through reader->memory, and so needs a rehearsal */
    bool wants_fibers;
    bool has_fibers; /* that only a second reading can vouch for; a rehearsal may set it */
    struct read_plan plan;
    VECTOR(struct known_thread) threads; /* by tid, as the last pass over all of them found them */
    bool was_rechecked;
    VECTOR(uint64_t) fingerprints; /* sorted */
};

/* Returns about how many bytes the stop will copy. */
size_t walker_rehearse(struct walker *walker, struct target *target,
                       const struct snapshot *snapshot, int64_t deadline);
void walker_copy(struct walker *walker, struct copier *copier, enum copy_scope scope);
void walker_recheck(struct walker *walker, struct target *target, const struct snapshot *snapshot,
                    int64_t deadline);
/* Returns whether the copy was torn. */
bool walker_list(struct walker *walker, const struct instant *instant, struct tasks *tasks,
                 struct warnings *warnings, int64_t deadline);
void walker_free(struct walker *walker);
