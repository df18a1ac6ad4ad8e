/* The thread pool, and synchronization contexts whose threads all wait. */
#pragma once

#include "runtimes/dotnet/state.h"

/* Call it once the threads and the async methods are listed. */
void clr_observe_pools(struct dotnet *dotnet, struct task_walk *walk,
                       const struct clr_threads *threads);
