/* Watching a live thread through /proc, whose descriptor is `proc`, to see that it stays put. */
#pragma once

#include "diagnose/waiter.h"

struct witness {
    pid_t tid;
    const struct waiter *waiter; /* the call that it must be in; NULL for a holder */
    uint64_t handler_sp; /* where a holder sleeps in its handler; 0 if stopped or in D state */
    struct thread_counters counters;
    bool moved;
};

/* Waits for it to be asleep again after our stop, and takes its counters. False if it went on. */
bool witness_settle(int proc, struct witness *witness, int64_t deadline);
/* Whether the waiter sleeps, now or before the deadline, in its call on the same first argument. */
bool witness_finds_in_call(int proc, pid_t tid, const struct waiter *waiter, int64_t deadline);
/* Since it settled. */
bool witness_has_run(int proc, const struct witness *witness);
/* Whether it has been stopped or frozen, which looks like a sleep in whatever call it was making.
 */
bool witness_is_halted(int proc, const struct witness *witness);
/* Whether it blocks a signal that it catches, as a handler does its own. */
bool witness_may_be_in_handler(int proc, const struct witness *witness);
/* False for a holder that may have stayed in its handler only for want of a CPU. */
bool witness_had_its_chance(int proc, const struct witness *witness);

/* Whether the lock still names the same owner, and the descriptors are still the same files. */
bool witness_evidence_holds(int proc, const struct witness *witness);
/* False if a thread that started after the capture could be the holder, or end the wait. */
bool witness_knows_all_threads(int proc, const struct report *report,
                               const struct witness *witness);
