/* What a runtime is handed during the stop. All that it reads goes into the snapshot. */
#pragma once

#include "snapshot/snapshot.h"

enum copy_scope {
    COPY_ALL,
    COPY_URGENT, /* not the tasks that can be read and checked after the release */
    COPY_THREAD, /* what belongs to the copier's one thread */
    COPY_INDEX,  /* nothing is kept: the threads' records are only sought anew */
};

struct copier {
    /* A read costs a system call, about 1 µs: use `copy` for many. */
    struct memory memory;

    /*
     * Copies many ranges with few system calls. Each is copied up to its first unreadable byte. If
     * `copied` is not NULL, copied[i] receives what was got of ranges[i], valid during the stop.
     */
    void (*copy)(struct copier *self, const struct address_range *ranges, size_t count,
                 struct span *copied);

    /* As surveyed: data mappings may have come and gone since. */
    const struct maps *maps;
    /* In no order. Those for which thread_has_registers holds have them and their stacks. */
    struct thread *threads;
    size_t thread_count;
    /* Past this, or when the snapshot is full, nothing more is copied and `exhausted` is set. */
    int64_t deadline;
    bool exhausted;
    const struct arch *arch;
    bool may_change; /* it reads the running process, and keeps nothing */
};
