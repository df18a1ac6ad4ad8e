/*
 * Untrusted files and plug-ins are read in a worker process, which says in shared memory what it is
 * in the middle of. If it crashes there, overruns its time or grows too large, that subject is
 * banned and a new worker does the work again. Nothing is ever left half-way and then used.
 */
#pragma once

#include "base/macros.h"
#include <signal.h>

enum guard_kind {
    GUARD_OPENING,
    GUARD_FILE,
    GUARD_DEBUG_INFO,
    GUARD_SYMBOL,
    GUARD_UNWINDER,
    GUARD_PLUGIN
};

/* What gets the blame. The IDs must be the same in every worker. */
struct guard_subject {
    enum guard_kind kind;
    uint64_t id[2];
};

enum guard_result {
    GUARD_OPEN,
    GUARD_CRASHED,
    GUARD_TRUNCATED, /* SIGBUS: a mapped file shrank */
    GUARD_TOO_SLOW,
    GUARD_TOO_BIG,
};

/*
 * Like fork, but it returns IN_WORKER again in a new worker whenever a subject is banned. The
 * caller gets the last worker's wait status, or NO_WORKER if none can be started.
 */
enum { IN_WORKER = -1, NO_WORKER = -2 };
int guard_fork(void);
/* The process that the user has started: this one, or the one whose worker this is. */
pid_t guard_supervisor(void);
/* Zeroed memory that outlasts a worker, if it is made before guard_fork. Free it with munmap. */
void *guard_lasting_memory(size_t size) __attribute__((returns_nonnull));

/*
 * Brackets a piece of work, outside which the supervisor sleeps. Returns the deadline, which is the
 * first worker's if this one does the work again. Waits while the supervisor is suspended.
 */
int64_t guard_begin(int64_t timeout);
/* Any thread may call it. If the worker then exits, the open guards are not to blame. */
void guard_end(void);

/* Unless the subject is banned, opens a guard until guard_leave. They nest. No system call. */
MUST_CHECK enum guard_result guard_enter(struct guard_subject subject, int64_t deadline);
void guard_leave(void);
/* Takes the signals of faults out of a mask. A blocked one kills, and leaves a core file. */
void guard_allow_faults(sigset_t *blocked);
/* After a child has ended, with no guard open here: dies in its place if it ended in one. */
void guard_answer_for_child(void);
size_t guard_ban_count(enum guard_kind kind);
/* Completes "reading it ...". */
const char *guard_result_text(enum guard_result result);

/* Time for a wait that has a deadline of its own. Open guards get that much more. */
void guard_excuse(int64_t duration);
/* The sum of all such time so far. */
int64_t guard_excused(void);

/* From now on, guarded work may let the program grow by this much. */
void guard_limit_growth(size_t bytes);
/* Whether the program is small enough, and has the headroom, to take this much more for a file. */
bool guard_has_room(size_t bytes);
