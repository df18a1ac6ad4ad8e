/* Which signals can end a process's waits. Its handlers cannot be read, only their numbers. */
#pragma once

#include "diagnose/waits/scene.h"

/* Reads them on first use. In a core, any signal may be caught. */
const struct signal_facts *signal_facts_of(struct scene *scene);
/* Whether its SIGCHLD handler would end the thread's wait, and it has children. */
bool wakes_for_children(struct scene *scene, const struct waiter *waiter);
