/*
 * The kernel drops an ignored signal at once, unless the thread that it is addressed to is traced.
 * If that thread is stopped, the signal wakes another, whose epoll_wait then fails with EINTR.
 * kill() addresses the main thread, and SIGCHLD the thread that forked.
 */
#pragma once

#include "capture/tracer.h"

/* The threads that such a signal could disturb. */
struct exposure {
    struct tracees shields; /* sleepers that are safe from it while they are held */
    bool is_open;           /* there are others too */
};

/* The ignored signals that can be addressed to the process, as bit n-1 for signal n. */
uint32_t ignored_signals(const struct target *target);
/* Whether one of those can be addressed to this thread. */
bool receives_signals(const struct target *target, const struct tracee *tracee, uint32_t ignored);
/* Leaves out `traced` and the threads with ROLE_STOP. The caller frees shields.list. */
struct exposure find_exposure(struct tracer *tracer, const struct tracee *traced, uint32_t ignored);
