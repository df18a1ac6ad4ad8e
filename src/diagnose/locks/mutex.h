/* Mutexes. glibc's layouts are part of its ABI. */
#pragma once

#include "diagnose/locks/libc_locks.h"

struct glibc_mutex {
    uint32_t word;
    uint32_t count;
    int32_t owner;
    uint32_t users;
    uint32_t kind;
    uint32_t spins;
    uint64_t robust_list[2];
};

enum {
    MUTEX_TYPE = 3,
    MUTEX_RECURSIVE = 1,
    MUTEX_CHECKS_ERRORS = 2,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS_PRIORITY = 32,
    MUTEX_HAS_CEILING = 64,
    MUTEX_SHARED = 128,
    MUTEX_ELISION = 256 | 512,
    MUTEX_KIND_BITS = MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY | MUTEX_HAS_CEILING |
                      MUTEX_SHARED | MUTEX_ELISION,
    MUTEX_CONTENDED = 2,
    MUTEX_BELOW_CEILING = 0x7ffff,
};

/* As a 64-bit glibc has it. */
bool read_glibc_mutex(struct process_dump *dump, uint64_t address, struct glibc_mutex *mutex);
/* Names the mutex that was read at `address`, and sets its owner as the holder. */
void describe_glibc_mutex(struct process_dump *dump, struct waiter *waiter,
                          const struct futex_wait *futex, uint64_t address,
                          const struct glibc_mutex *mutex);
