/*
 * Runs work on untrusted files so that a crash, an endless loop or runaway allocation in it (in
 * libdw, say) costs only that work. For the main thread alone. Guards nest.
 */
#pragma once

#include "base/macros.h"

enum guard_result {
    GUARD_DONE,
    GUARD_CRASHED,
    GUARD_TRUNCATED, /* SIGBUS: a mapped file shrank */
    GUARD_TOO_SLOW,
    GUARD_TOO_BIG,
};

/*
 * Calls work(argument). On any result but GUARD_DONE it was abandoned half-way: what it allocated
 * is leaked, and what it was changing must not be used again. Costs no system call, as a rule.
 */
enum guard_result guard_run(int64_t deadline, void (*work)(void *), void *argument);

/* Completes "reading it ...". */
const char *guard_result_text(enum guard_result result);

/* Time that guarded work spent waiting under a deadline of its own. Open guards get that more. */
void guard_excuse(int64_t duration);
/* The sum of all such time so far. */
int64_t guard_excused(void);

/* From now on, work is abandoned once the program has grown by this much. */
void guard_limit_growth(size_t bytes);
/* Whether the program is small enough, and has the headroom, to take this much more for a file. */
bool guard_has_room(size_t bytes);
