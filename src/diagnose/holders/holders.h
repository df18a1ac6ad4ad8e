/* Finds who can end the waits that reach beyond their own process. */
#pragma once

#include "diagnose/holders/process_table.h"

/* Sets the holders of each waiter that has needs. Reads nothing if none has. */
void find_holders(struct report *report, struct waiters *waiters, int64_t deadline);

static inline void share_holders(struct waiter *waiter, const struct waiter *twin)
{
    waiter->wait->holders = twin->wait->holders;
    waiter->wait->holder_count = twin->wait->holder_count;
    waiter->wait->ended_by = twin->wait->ended_by;
}

/* Pipes, sockets and file locks, in one pass over the processes' descriptors. */
void find_descriptor_holders(struct process_table *processes, struct waiters *waiters);
/* For NEED_CHILD and NEED_VFORK_CHILD. */
void find_children(struct process_table *processes, struct waiter *waiter);
void find_shared_owner(struct process_table *processes, struct waiter *waiter);
