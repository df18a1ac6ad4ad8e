#include "runtimes/perf_map/jit_runtimes.h"

static const struct jit_runtime runtimes[] = {
    {"node", "libnode.so", "_ZN4node5StartEiPPc", true,
     "start node with --perf-basic-prof --interpreted-frames-native-stack"},
    {"jvm", "libjvm.so", NULL, false, "run `jcmd PID Compiler.perfmap` just before the dump"},
    {"dotnet", "libcoreclr.so", "DotNetRuntimeInfo", true,
     "start the program with DOTNET_PerfMapEnabled=1 and DOTNET_ReadyToRun=0"},
};

static bool is_loaded(const struct jit_runtime *runtime, const struct module_set *modules)
{
    if (module_set_named(modules, runtime->library))
        return true;
    struct module *program = module_set_executable(modules);
    struct symbol_match match;
    return program && runtime->export && module_find_export(program, runtime->export, &match);
}

const struct jit_runtime *jit_runtime_find(const struct module_set *modules)
{
    const struct jit_runtime *found = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
        if (!is_loaded(&runtimes[i], modules))
            continue;
        if (found)
            return NULL;
        found = &runtimes[i];
    }
    return found;
}
