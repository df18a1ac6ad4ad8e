/* Says so when a process has a runtime whose tasks no other runtime here can list. */
#include "base/text.h"
#include "runtimes/runtime.h"

#define MAX_SEARCHED (16 * MIB)

static const struct {
    const char *tasks;
    const char *export;
    enum warning_effect effect;
} by_export[] = {
    {"Erlang processes", "enif_alloc_env", WARNING_INCOMPLETE},
    {"Haskell threads", "hs_init_ghc", WARNING_INCOMPLETE},
};

struct search {
    const struct module *module;
    bool found;
};

static bool section_has(const struct module *module, const char *section, const char *text)
{
    struct span span = elf_file_section(module->file, section);
    return span.size && memmem(span.bytes, MIN(span.size, MAX_SEARCHED), text, strlen(text));
}

/* Its source paths are kept for panics, even in a stripped program. */
static void search_for_tokio(void *argument)
{
    struct search *search = argument;
    search->found = section_has(search->module, ".comment", "rustc") &&
                    section_has(search->module, ".rodata", "/tokio-1.");
}

static void warn(struct process *process, enum warning_effect effect, const struct module *module,
                 const char *tasks)
{
    warnings_add(process->warnings, effect, "runtime_unsupported",
                 "the process has loaded %s, but %s cannot be listed: those that are not running "
                 "are missing",
                 path_basename(module->path), tasks);
}

static void *detect(struct process *process)
{
    if (process->options->fibers == FIBERS_NONE)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(by_export); i++) {
        struct symbol_match match;
        const struct module *module =
            module_set_find_export(process->modules, by_export[i].export, &match);
        if (module)
            warn(process, by_export[i].effect, module, by_export[i].tasks);
    }
    VECTOR_EACH (module, &process->modules->loaded) {
        struct search search = {*module};
        if ((*module)->is_executable && (*module)->file &&
            module_guarded(*module, search_for_tokio, &search) && search.found)
            warn(process, WARNING_NOTE, *module, "tokio tasks");
    }
    return NULL;
}

const struct runtime unlisted_runtime = {.detect = detect, .destroy = free};
