/* Which signals can end a process's waits. Its handlers cannot be read, only their numbers. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Reads them on first use. In a core, any signal may be caught. */
const struct signal_facts *signal_facts_of(struct process_dump *dump);
/* Whether its SIGCHLD handler would end the thread's wait, and it has children. */
bool wakes_for_children(struct process_dump *dump, const struct waiter *waiter);
