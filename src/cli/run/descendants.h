/* Everything that the command has started, however far it has strayed. */
#pragma once

#include "cli/options.h"

/* From now on, orphans become our children. Those that we have already are never touched. */
MUST_CHECK struct error *descendants_adopt(void);

/* Appends our live children, the roots of the tree, with `first` first if it is among them. */
void descendants_list_roots(pid_t first, struct id_list *roots);

/* Reaps every child that has ended. True, with its wait status, if `wanted` is one of them. */
bool descendants_reap(pid_t wanted, int *status);

/* Ends them all: with SIGTERM, and a second later with SIGKILL. Names any that outlast both. */
void descendants_end(void);
