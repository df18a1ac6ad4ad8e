/* Waits that only another thread's wait explains. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Call it once all the process's threads have their waits. `waiters` are those of this process. */
void link_waiters(struct process_dump *dump, struct waiter *waiters, size_t count);
