/* Managed threads: their names, and the locks that they wait for. */
#pragma once

#include "runtimes/dotnet/method_names.h"
#include "runtimes/runtime.h"

/* The runtime's state for one dump. `clr` reads the running process. */
struct dotnet {
    struct code_source source;
    struct process *process;
    struct module *runtime;
    struct unwinder *unwinder;
    struct remote clr;
    struct clr_assemblies assemblies;
};

extern const struct thread_reader clr_thread_reader;
void clr_describe_threads(void *state, struct task_walk *walk);
