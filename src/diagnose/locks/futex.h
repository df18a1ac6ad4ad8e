/* Waits on a futex: which kind of lock it is part of, and who holds that. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* False if the operation is not a wait. */
bool describe_futex(struct process_dump *dump, struct waiter *waiter);
/* Where an older glibc waits for a mutex that the kernel has refused it. False for any other. */
bool describe_pause_in_mutex(struct process_dump *dump, struct waiter *waiter);
