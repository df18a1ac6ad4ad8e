#include "runtimes/stack_search/known/library.h"

extern const struct fiber_library boost_library, php_library, qemu_library, ruby_library,
    state_threads_library, tarantool_library;

/* With these, a fiber that has made its last switch looks like any other. */
static const struct fiber_library ucontext_library = {"ucontext", .families = FAMILY_UCONTEXT};
static const struct fiber_library unknown_library = {"native", .families = ~0U};

/* The first that fits is taken. */
static const struct fiber_library *const known[] = {
    &php_library,           &ruby_library,  &tarantool_library, &qemu_library,
    &state_threads_library, &boost_library, &ucontext_library,  &unknown_library,
};

void loaded_libraries_find(struct loaded_libraries *libraries, const struct module_set *modules)
{
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        struct loaded_library library = {.kind = known[i]};
        struct symbol_match match;
        if (known[i]->marker) {
            library.module = module_set_find_export(modules, known[i]->marker, &match);
            if (!library.module)
                continue;
            libraries->some_marked = true;
        }
        if (known[i]->landmark && module_set_find_export(modules, known[i]->landmark, &match))
            library.landmark = match;
        vector_push(&libraries->list, library);
    }
}

const struct loaded_library *loaded_library_for(const struct loaded_libraries *libraries,
                                                enum switch_family family, uint64_t address)
{
    VECTOR_EACH (library, &libraries->list) {
        const struct fiber_library *kind = library->kind;
        bool is_foreign = kind->has_own_routines &&
                          (address < library->module->start || address >= library->module->end);
        if (((kind->families | kind->ignored_families) & family) && !is_foreign)
            return library;
    }
    return vector_last(&libraries->list);
}
