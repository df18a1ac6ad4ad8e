/* What .NET shows of a hang that has no lock's owner: see tasks/observations.h. */
#pragma once

#include "runtimes/dotnet/state.h"

void clr_observe(struct dotnet *dotnet, struct task_walk *walk, const struct clr_threads *threads);
