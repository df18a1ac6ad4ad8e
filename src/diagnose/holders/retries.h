/*
 * A loop that sleeps and tries again for a file lock, as apt's does. The kernel knows of no wait,
 * but the thread's errno still says that it was refused, and it has the file open or its path at
 * hand.
 */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Adds a stand-in waiter, with a wait of its own, for each lock that a thread may be trying for. */
void note_lock_retries(struct process_dump *dump, int process, struct waiters *retries);
/* Where one of those has holders, the thread's real wait names the lock and them. */
void find_retried_locks(struct report *report, struct waiters *retries, int64_t deadline);
