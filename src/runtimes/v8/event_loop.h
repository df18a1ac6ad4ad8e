/* The timers, handles and requests for which node's main loop goes on. */
#pragma once

#include "runtimes/v8/census.h"

/* The function that a Timeout will call; or 0 if it is cleared, or has fired. */
uint64_t js_pending_callback(struct v8_heap *heap, uint64_t timer);
/* Fills the walk's `kept_alive_by`. */
void js_list_keepers(struct v8_heap *heap, const struct v8_census *census, struct process *process,
                     struct task_walk *walk);
