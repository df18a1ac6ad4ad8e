/* The locks of the C library. */
#pragma once

#include "diagnose/locks/futex_wait.h"

/* Each of these returns false, with the wait untouched, if the futex is not of its kind. */
bool describe_mutex(struct process_dump *dump, struct waiter *waiter,
                    const struct futex_wait *futex);
bool describe_refused_mutex(struct process_dump *dump, struct waiter *waiter,
                            const struct futex_wait *futex);
bool describe_rwlock(struct process_dump *dump, struct waiter *waiter,
                     const struct futex_wait *futex);
bool describe_stdio_lock(struct process_dump *dump, struct waiter *waiter,
                         const struct futex_wait *futex);
bool describe_malloc_arena(struct process_dump *dump, struct waiter *waiter,
                           const struct futex_wait *futex);
bool describe_requeued_waiter(struct process_dump *dump, struct waiter *waiter,
                              const struct futex_wait *futex);
