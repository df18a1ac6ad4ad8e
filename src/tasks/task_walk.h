/*
 * Runs a runtime's steps: before the stop to learn what they read, in the stop, where all that they
 * read is copied, and afterwards on that copy. They cannot tell which. Only the last time do their
 * tasks and warnings count.
 */
#pragma once

#include "remote/memory_copier.h"
#include "remote/read_plan.h"
#include "tasks/interpreter_runs.h"
#include "tasks/thread_finder.h"

#define MAX_TASKS 4000000

struct task_walk {

    struct copier *reader;
    struct warnings *warnings;
    bool wants_fibers; /* false under --fibers none */

    /* Only for the steps that describe. */
    const struct instant *instant;
    struct tasks *tasks;
    bool is_torn; /* see walk_warn_of_loss */
    size_t moved; /* how many fibers are uncertain, or have no stack, for running meanwhile */
};

/* May change `found`. False when the walk must end: there is no time or room for more. */
bool walk_add(struct task_walk *walk, struct found_task *found);
/*
 * While describing. A fiber has moved if it was another, or was gone, when it was read again. A
 * thread has if this record is not the one that was copied while it stood still.
 */
bool walk_saw_move(struct task_walk *walk, const struct found_task *found);
/*
 * Warns that tasks are missing since their records did not fit together. If a thread that ran
 * during the copy can be the cause, the warning says so, and the process may be captured again.
 */
void walk_warn_of_loss(struct task_walk *walk, const char *code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/*
 * At the end of `describe`. A thread that is in the interpreter, and has no record that has not
 * moved, gets an incomplete stack.
 */
void walk_check_scripts(struct task_walk *walk, const struct interpreter_loop *loop,
                        const char *language);
/* The thread, or NULL. There are none before the stop. */
const struct thread *walk_thread(struct task_walk *walk, const struct thread_ref *ref);
/* While describing: what is known of the thread so far. */
struct thread_task *walk_task(struct task_walk *walk, const struct thread *thread);
/* Its native frames. */
struct trace *walk_trace(struct task_walk *walk, const struct thread *thread);
/* A copy of a string that lasts as long as the report. NULL where tasks do not count. */
const char *walk_keep(struct task_walk *walk, const char *string);

/* In a runtime's own struct for one of its threads. */
struct thread_record {
    struct found_task found;     /* its key is that of the list */
    const struct thread *thread; /* NULL before the stop, and if it is a FOUND_FIBER for now */
    bool is_late;   /* it is read after the instant: leave alone what all threads share */
    bool has_moved; /* when describing: it does not fit the thread's registers */
};

struct thread_keys {
    VECTOR(uint64_t) list;
    struct hash_map seen;
};

/* False if the key is there already or there are too many, as in a list that runs in a circle. */
bool thread_keys_add(struct thread_keys *keys, uint64_t key);

/* How to read a runtime's records of threads. The walk decides which of them, and when. */
struct thread_reader {
    const char *runtime;
    size_t size, offset; /* RECORD_IN the runtime's struct */
    /* Optional. What follows reads another memory than before. Not called for `describe`. */
    void (*begin)(void *state, struct memory *memory);
    /* False if the list is broken. */
    bool (*list)(void *state, struct task_walk *walk, struct thread_keys *keys);
    /* The thread that the record is of. */
    const struct thread *(*find)(void *state, struct task_walk *walk, struct thread_record *record);
    /* Reads the rest, and sets the fingerprints. */
    void (*read)(void *state, struct task_walk *walk, struct thread_record *record);
    void (*release)(struct thread_record *record); /* optional */
};

#define RECORD_IN(type)                                                                            \
    sizeof(type), _Generic(((type *)0)->record, struct thread_record : offsetof(type, record))

/* For `describe`: an array of the runtime's structs, which the walk frees. Warns if it is broken.
 */
void *walk_read_threads(struct task_walk *walk, size_t *count, bool *is_broken);

/* Any may be NULL. The first three must change nothing that lasts: the tracer is another process.
 */
struct walk_steps {
    const struct thread_reader *threads;
    /* Reads the fibers through walk->reader, and gives them to walk_add. */
    void (*copy)(void *state, struct task_walk *walk);
    /* Takes its place in the stop, where it is enough to read the bytes that it will need. */
    void (*gather)(void *state, struct task_walk *walk);
    /* Once, afterwards. It has the threads' frames, and may read the running process. */
    void (*describe)(void *state, struct task_walk *walk);
    bool follows_pointers; /* through reader->memory, so the stop's reads are planned ahead */
    bool copies_later;     /* `gather` is only for a stop of all threads: see runtime.h */
};

struct known_thread {
    uint64_t tid, key;
};

/* Runs the steps of one runtime. Set the first four members. */
struct walker {
    const struct walk_steps *steps;
    void *state;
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
