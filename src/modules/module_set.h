/* The modules of one process. */
#pragma once

#include "modules/module_pool.h"

struct module_set {
    VECTOR(struct module *) loaded; /* by address */
    struct module_pool *pool;       /* where modules are sought first, and go in the end; or NULL */
};

/*
 * Makes the set match the maps: keeps what is still loaded in the same place, opens what is new,
 * and moves the rest to `unloaded` if that is not NULL, or else frees it. Borrows search.
 */
void module_set_update(struct module_set *set, struct target *target, const struct maps *maps,
                       const struct debug_search *search, struct module_set *unloaded,
                       struct warnings *warnings);
/* The module that holds address, or NULL. O(log n). */
struct module *module_set_find(const struct module_set *set, uint64_t address);
/* The first module whose file name, without its directory, starts with prefix; or NULL. */
struct module *module_set_named(const struct module_set *set, const char *prefix);
/* The main program, or NULL. */
struct module *module_set_executable(const struct module_set *set);
/* The first module that exports name, or NULL. */
struct module *module_set_find_export(const struct module_set *set, const char *name,
                                      struct symbol_match *match);
void module_set_free(struct module_set *set);
