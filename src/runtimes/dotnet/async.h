/* Async methods that are suspended. */
#pragma once

#include "runtimes/dotnet/state.h"

/* Adds them as fibers. `chains` is as in add_awaits. */
void clr_add_async_methods(struct dotnet *dotnet, struct task_walk *walk,
                           const struct thread_keys *threads, struct hash_map *chains);
/* The key of the chain that a thread in Task.Wait or Task.Result waits for; or 0. */
uint64_t clr_chain_awaited_by(struct dotnet *dotnet, const struct hash_map *chains,
                              const struct thread *thread);
