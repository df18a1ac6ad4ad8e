/* Watching a live thread through /proc, whose descriptor is `proc`, to see that it stays put. */
#pragma once

#include "diagnose/waiter.h"

struct witness {
    pid_t tid;
    const struct waiter *waiter; /* the call that it must be in; NULL for a holder */
    bool must_be_suspended;      /* stopped, or in D state */
    struct thread_counters counters;
    bool moved;
};

/* Waits for it to be asleep again after our stop, and takes its counters. False if it went on. */
bool witness_settle(int proc, struct witness *witness, int64_t deadline);
/* Since it settled. */
bool witness_has_run(int proc, const struct witness *witness);

/* Whether the lock still names the same owner, and the descriptors are still the same files. */
bool witness_evidence_holds(int proc, const struct witness *witness);
/* False if a thread that started after the capture could be the holder, or end the wait. */
bool witness_knows_all_threads(int proc, const struct report *report,
                               const struct witness *witness);
