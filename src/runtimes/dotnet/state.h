/* The runtime's state for one dump. */
#pragma once

#include "runtimes/dotnet/method_names.h"
#include "runtimes/runtime.h"

/* `clr` reads the running process. */
struct dotnet {
    struct code_source source;
    struct process *process;
    struct module *runtime;
    struct unwinder *unwinder;
    struct remote clr;
    struct clr_assemblies assemblies;
};
