/*
 * The kernel drops an ignored signal at once, unless the thread that it is addressed to is traced.
 * If that thread is stopped, the signal wakes another, whose epoll_wait then fails with EINTR.
 * kill() addresses the main thread, and SIGCHLD the thread that forked.
 */
#pragma once

#include "capture/tracer.h"

/* The ignored signals that can be addressed to the process, as bit n-1 for signal n. */
uint32_t ignored_signals(const struct target *target);
/* Whether one of those can be addressed to this thread. */
bool receives_signals(const struct target *target, const struct tracee *tracee, uint32_t ignored);
/* The same, leaving out what only kill() would send. */
bool hears_from_children(const struct target *target, const struct tracee *tracee,
                         uint32_t ignored);
/*
 * False if stopping this thread could disturb another. Else appends the sleepers that are safe only
 * while they are held too. Threads with ROLE_STOP count as held.
 */
bool find_shields(struct tracer *tracer, const struct tracee *traced, struct tracees *shields);
