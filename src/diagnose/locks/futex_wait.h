/* A thread's futex call, decoded. */
#pragma once

#include "diagnose/locks/lock_call.h"

#include <linux/futex.h>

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
