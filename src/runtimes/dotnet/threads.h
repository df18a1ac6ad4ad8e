/* Managed threads: their names, and the locks that they wait for. */
#pragma once

#include "runtimes/dotnet/state.h"

extern const struct thread_reader clr_thread_reader;
void clr_describe_threads(void *state, struct task_walk *walk);
