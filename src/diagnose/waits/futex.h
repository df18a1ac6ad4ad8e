/* Waits on a futex: which kind of lock it is part of, and who holds that. */
#pragma once

#include "diagnose/waits/lock_call.h"

/* Older kernel headers lack it. */
#define FUTEX_LOCK_PI_2 13

struct futex_wait {
    const struct thread *thread;
    enum lock_call call;
    uint64_t address;
    uint32_t expected;
    int operation; /* without its flags */
    bool is_private;
};

/* False if the operation is not a wait. */
bool describe_futex(struct scene *scene, struct waiter *waiter);

/* Each of these returns false, with the wait untouched, if the futex is not of its kind. */
bool describe_mutex(struct scene *scene, struct waiter *waiter, const struct futex_wait *futex);
bool describe_refused_mutex(struct scene *scene, struct waiter *waiter,
                            const struct futex_wait *futex);
bool describe_rwlock(struct scene *scene, struct waiter *waiter, const struct futex_wait *futex);
bool describe_stdio_lock(struct scene *scene, struct waiter *waiter,
                         const struct futex_wait *futex);
bool describe_malloc_arena(struct scene *scene, struct waiter *waiter,
                           const struct futex_wait *futex);
