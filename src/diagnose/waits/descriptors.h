/* Waits that go through a file descriptor. Each function sets the wait's kind and words. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* A call whose first argument is a descriptor. */
void describe_transfer(struct process_dump *dump, struct waiter *waiter);
/* These two add the descriptors to `arguments`. True for just one pipe, whose ends are both its
 * own. */
bool describe_poll(struct process_dump *dump, struct waiter *waiter, struct text *arguments);
bool describe_select(struct process_dump *dump, struct waiter *waiter, struct text *arguments);

/* These leave the wait alone if the call asks for no lock. */
void describe_flock(struct process_dump *dump, struct waiter *waiter);
void describe_fcntl(struct process_dump *dump, struct waiter *waiter);
