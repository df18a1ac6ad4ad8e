/* Whether a process that we cannot look into may have the other end of a descriptor. */
#pragma once

#include "diagnose/holders/process_table.h"

/* `refused` are the processes whose descriptors could not be read. */
bool unseen_process_may_hold(struct process_table *processes, const struct tids *refused,
                             const struct waiter *waiter, const struct need *need);
