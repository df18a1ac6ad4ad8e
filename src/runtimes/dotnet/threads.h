/* Managed threads: their names, and the locks that they wait for. */
#pragma once

#include "runtimes/dotnet/method_names.h"

/* One pass of the walk. `live` is the running process, where types and names are read. */
void clr_walk_threads(const struct remote *live, struct clr_assemblies *assemblies,
                      struct task_walk *walk);
