/* libuv's pool, which does node's work on files, name lookups and compression. */
#pragma once

#include "remote/record.h"
#include "runtimes/runtime.h"

/* Observes it if jobs of this loop are queued, and those that have been taken are all asleep. */
void uv_observe_thread_pool(struct process *process, struct task_walk *walk,
                            const struct remote *live, uint64_t loop);
