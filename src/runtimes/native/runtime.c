#include "runtimes/native/runtime.h"

extern const struct native_runtime boost_runtime, php_runtime, qemu_runtime, ruby_runtime,
    tarantool_runtime;

/* With these, a fiber that has made its last switch looks like any other. */
static const struct native_runtime ucontext_runtime = {"ucontext", .families = FAMILY_UCONTEXT};
static const struct native_runtime unknown_runtime = {"native", .families = ~0U};

/* The first that fits is taken. */
static const struct native_runtime *const known[] = {
    &php_runtime,   &ruby_runtime,     &tarantool_runtime, &qemu_runtime,
    &boost_runtime, &ucontext_runtime, &unknown_runtime,
};

void loaded_runtimes_find(struct loaded_runtimes *runtimes, const struct module_set *modules)
{
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        struct loaded_runtime runtime = {.kind = known[i]};
        struct symbol_match match;
        if (known[i]->marker) {
            runtime.module = module_set_find_export(modules, known[i]->marker, &match);
            if (!runtime.module)
                continue;
            runtimes->some_marked = true;
        }
        if (known[i]->landmark && module_set_find_export(modules, known[i]->landmark, &match))
            runtime.landmark = match;
        vector_push(&runtimes->list, runtime);
    }
}

const struct loaded_runtime *loaded_runtime_for(const struct loaded_runtimes *runtimes,
                                                enum switch_family family, uint64_t address)
{
    VECTOR_EACH (runtime, &runtimes->list) {
        const struct native_runtime *kind = runtime->kind;
        bool is_foreign = kind->has_own_routines &&
                          (address < runtime->module->start || address >= runtime->module->end);
        if (((kind->families | kind->ignored_families) & family) && !is_foreign)
            return runtime;
    }
    return vector_last(&runtimes->list);
}
