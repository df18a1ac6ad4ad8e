/* tokio's worker threads. Their symbols are enough. */
#pragma once

#include "runtimes/runtime.h"

/* The name of a frame's function, without the bracket that a method's may start with; or "". */
const char *rust_symbol_of(struct module *module, const struct trace_frame *frame,
                           struct arena *arena);
/* Whether that is of the code through which a task is polled. */
bool tokio_is_harness(const char *name);
/* Observes a pool whose workers all sleep inside tasks. Call it once the tasks are listed. */
void tokio_observe_workers(struct task_walk *walk, struct module *module);
