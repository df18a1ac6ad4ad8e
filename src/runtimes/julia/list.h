/* From an inventory to the walk's tasks. */
#pragma once

#include "runtimes/julia/scheduler.h"

void julia_add_tasks(const struct julia_inventory *inventory,
                     const struct julia_scheduler *scheduler, struct julia_values *values,
                     struct task_walk *walk);
