/* Sums up how the tasks of one process spent the time between its dumps. */
#pragma once

#include "diagnose/progress/history.h"

/* Its memory is bounded, however many dumps it is given. */
struct profiler;

struct profiler *profiler_new(void);
/* The history has just been given that process. `has_fibers`: the dump would have listed any. */
void profiler_add(struct profiler *profiler, const struct report *report, int index,
                  const struct history *history, bool has_fibers);
/* Gives the process its profile, with the stacks that this needs. */
void profiler_finish(const struct profiler *profiler, struct report *report, int index,
                     bool is_of_dumps);
/* Accepts NULL. */
void profiler_free(struct profiler *profiler);
