/* The runtime's state for one dump. */
#pragma once

#include "runtimes/dotnet/method_names.h"
#include "runtimes/runtime.h"

/* A managed thread that has been listed. */
struct clr_thread {
    uint64_t address; /* of its Thread in the runtime */
    const struct thread *native;
    uint64_t chain; /* the key of the chain of awaits that it waits for, or 0 */
};

struct clr_threads {
    VECTOR(struct clr_thread) list;
};

/* `clr` reads the running process. */
struct dotnet {
    struct code_source source;
    struct process *process;
    struct module *runtime;
    struct unwinder *unwinder;
    struct remote clr;
    struct clr_assemblies assemblies;
};
