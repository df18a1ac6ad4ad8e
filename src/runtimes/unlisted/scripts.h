/* Says so when a process runs scripts whose frames no runtime here can read. */
#pragma once

#include "runtimes/runtime.h"

/* `where` completes "are not read", as in " on aarch64". It may be empty. */
void warn_of_unread_scripts(struct process *process, const char *language, const char *where);
