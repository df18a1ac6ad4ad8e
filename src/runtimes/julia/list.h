/* From a census to the report's fibers. */
#pragma once

#include "runtimes/julia/scheduler.h"

/* The census was taken from the snapshot. */
void julia_list_tasks(const struct julia_census *census, const struct julia_scheduler *scheduler,
                      struct runtime_context *context, struct tasks *tasks);
