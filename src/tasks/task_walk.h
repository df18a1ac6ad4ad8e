/*
 * A runtime finds its tasks with one plain function, which runs in several passes. In the stop,
 * all that it reads is copied. In the final pass it reads that copy, and only then do its tasks and
 * warnings count.
 */
#pragma once

#include "remote/memory_copier.h"
#include "remote/read_plan.h"
#include "tasks/thread_finder.h"

#define MAX_TASKS 4000000

enum walk_pass {
    PASS_REHEARSAL, /* before the stop, to learn what to copy in bulk */
    PASS_STOP,      /* in the tracer, as a rule another process: only what is read survives */
    PASS_RECHECK,   /* just after the release, if some thread ran during the stop */
    PASS_FINAL,
};

struct task_walk {
    enum walk_pass pass;
    struct copier *reader;
    struct warnings *warnings; /* dropped except in the final pass */
    bool wants_fibers;         /* false under --fibers none */
    /* In the final pass. */
    const struct instant *instant;
    struct tasks *tasks;
    bool is_torn; /* see walk_warn_of_loss */
    size_t moved; /* how many fibers have been marked uncertain for running meanwhile */
};

/* May change `found`. False when the walk must end: there is no time or room for more. */
bool walk_add(struct task_walk *walk, struct found_task *found);
/* In the final pass: whether the task was another, or was gone, when it was read again. */
bool walk_saw_move(struct task_walk *walk, const struct found_task *found);
/*
 * Warns that tasks are missing since their records did not fit together. If a thread that ran
 * during the copy can be the cause, the warning says so, and the process may be captured again.
 */
void walk_warn_of_loss(struct task_walk *walk, const char *code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* The thread, or NULL. There are none in a rehearsal. */
const struct thread *walk_thread(struct task_walk *walk, const struct thread_ref *ref);
/* In the final pass: the thread's native frames. */
struct trace *walk_trace(struct task_walk *walk, const struct thread *thread);
/*
 * In the final pass, for a thread whose script has gone on since its registers were read. Its
 * native frames and its call are of another moment than the script's frames, and so are dropped.
 */
void walk_drop_reading(struct task_walk *walk, const struct thread *thread);
/* A copy of a string that lasts as long as the report. NULL except in the final pass. */
const char *walk_keep(struct task_walk *walk, const char *string);
/* Says that the spans which the reader has given so far are no longer needed. */
void walk_forget(struct task_walk *walk);

/* Runs the passes of one walk. Set the first four members. */
struct walker {
    void (*walk)(void *state, struct task_walk *walk);
    void *state;
    bool follows_pointers; /* it reads through reader->memory, and so needs a rehearsal */
    bool wants_fibers;
    struct read_plan plan;
    bool was_rechecked;
    VECTOR(uint64_t) fingerprints; /* sorted */
};

/* Returns about how many bytes the stop will copy. */
size_t walker_rehearse(struct walker *walker, struct target *target,
                       const struct snapshot *snapshot, int64_t deadline);
void walker_copy(const struct walker *walker, struct copier *copier);
void walker_recheck(struct walker *walker, struct target *target, const struct snapshot *snapshot,
                    int64_t deadline);
/* Returns whether the copy was torn. */
bool walker_list(struct walker *walker, const struct instant *instant, struct tasks *tasks,
                 struct warnings *warnings, int64_t deadline);
void walker_free(struct walker *walker);
