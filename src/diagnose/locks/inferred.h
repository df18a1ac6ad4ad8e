/* Holders of locks that record no owner, found from what the threads are in the middle of. */
#pragma once

#include "diagnose/locks/futex_wait.h"

/* Each sets the wait's holder if it can, and returns whether it did. */

/* The thread that is running a pthread_once routine. */
bool infer_once_holder(struct process_dump *dump, struct waiter *waiter,
                       const struct futex_wait *futex);
/* The thread that is running a static variable's initializer. */
bool infer_initializer(struct process_dump *dump, struct waiter *waiter,
                       const struct futex_wait *futex);
/* The waiter itself, if its signal handler has entered the library that the signal interrupted. */
bool infer_reentry(struct process_dump *dump, struct waiter *waiter,
                   const struct futex_wait *futex);
/* For a lock that is taken but has no owner on record: the thread that a signal caught there. */
bool infer_interrupted_owner(struct process_dump *dump, struct waiter *waiter,
                             const struct futex_wait *futex);

/* Whether the thread has taken this rwlock for reading in a frame that is still on its stack. */
bool holds_for_reading(struct process_dump *dump, size_t thread, uint64_t lock);
