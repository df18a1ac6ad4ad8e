/* Says so when a process has a runtime whose tasks no other runtime here can list. */
#include "base/text.h"
#include "runtimes/runtime.h"

static const struct {
    const char *tasks;
    const char *export;
} by_export[] = {
    {"Erlang processes", "enif_alloc_env"},
    {"Haskell threads", "hs_init_ghc"},
};

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    for (size_t i = 0; process->options->fibers != FIBERS_NONE && i < ARRAY_SIZE(by_export); i++) {
        struct symbol_match match;
        const struct module *module =
            module_set_find_export(process->modules, by_export[i].export, &match);
        if (module)
            warnings_add(process->warnings, WARNING_INCOMPLETE, "runtime_unsupported",
                         "the process has loaded %s, but %s cannot be listed: those that are not "
                         "running are missing",
                         path_basename(module->path), by_export[i].tasks);
    }
    return NULL;
}

const struct runtime unlisted_runtime = {.detect = detect, .destroy = free};
