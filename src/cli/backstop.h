/*
 * A dump keeps its own deadline, except inside a system call that never returns, such as an open
 * on a dead NFS or FUSE mount. Only the end of the process interrupts that.
 */
#pragma once

#include "base/macros.h"

/*
 * Until backstop_disarm: if the calling thread is blocked for two seconds after the deadline,
 * print why and exit. Time for which the process is suspended does not count.
 */
/* Begins a dump (guard_begin), and returns its deadline. */
int64_t backstop_arm(int64_t timeout);
void backstop_disarm(void);

/*
 * Replaces the exit status of 2 with what last_act returns. It runs on another thread, in which
 * only the standard descriptors are open.
 */
void backstop_set_last_act(int (*last_act)(void));
