/* From the thread ID that a lock records to the lock's holder. */
#pragma once

#include "diagnose/locks/futex_wait.h"

/* Sets the kind, the object and the description. */
void name_lock(struct process_dump *dump, struct wait *wait, const char *kind, uint64_t address);
/* The evidence is the word that has the ID. */
void set_owner(struct process_dump *dump, struct waiter *waiter, const struct futex_wait *futex,
               struct evidence evidence);
/* For a lock of a runtime's whose holder is gone or not to be found: a fork may be the reason. */
void explain_lost_holder(struct process_dump *dump, struct waiter *waiter);
/* Whether the process came from a fork and has not called exec. False for a core. */
bool was_forked(struct process_dump *dump);
