/* Watching a live thread through /proc, whose descriptor is `proc`, to see that it stays put. */
#pragma once

#include "diagnose/waiter.h"

struct thread_watch {
    pid_t tid;
    pid_t pid;
    const struct wait *wait;     /* NULL for a holder */
    const struct waiter *waiter; /* the call that it must be in; NULL if only the evidence tells */
    uint64_t handler_sp; /* where a holder sleeps in its handler; 0 if stopped or in D state */
    struct thread_counters counters;
    bool moved;
};

/* Waits for it to be asleep again after our stop, and takes its counters. False if it went on. */
bool thread_watch_settle(int proc, struct thread_watch *watched, int64_t deadline);
/* Whether the waiter sleeps, now or before the deadline, in its call on the same first argument. */
bool thread_watch_finds_in_call(int proc, pid_t tid, const struct waiter *waiter, int64_t deadline);
/* Since it settled. */
bool thread_watch_has_run(int proc, const struct thread_watch *watched);
/* Whether it has been stopped or frozen, which looks like a sleep in whatever call it was making.
 */
bool thread_watch_is_halted(int proc, const struct thread_watch *watched);
/* Whether it blocks a signal that it catches, as a handler does its own. */
bool thread_watch_may_be_in_handler(int proc, const struct thread_watch *watched);
/* False for a holder that may have stayed in its handler only for want of a CPU. */
bool thread_watch_had_its_chance(int proc, const struct thread_watch *watched);

/* Whether the lock still names the same owner, and the descriptors are still the same files. */
bool thread_watch_evidence_holds(int proc, const struct thread_watch *watched);
/* False if a thread that started after the capture could be the holder, or end the wait. */
bool thread_watch_knows_all_threads(int proc, const struct report *report,
                                    const struct thread_watch *watched);
/* One that is not in the report: with that ID of its own, or with any if inner_tid is 0. */
bool thread_watch_sees_new_thread(int proc, const struct report_process *process, pid_t inner_tid);
