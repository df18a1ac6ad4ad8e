/*
 * A call keeps the file that it began with. If another thread then closes the descriptor and the
 * number is used again, /proc shows a file that the call has nothing to do with.
 */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Makes the waiter doubtful, unless no other thread can have done so since it fell asleep. */
void doubt_replaced_descriptors(struct process_dump *dump, struct waiter *waiter);
