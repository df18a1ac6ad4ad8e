/*
 * The modules that no process is using. A file's tables do not depend on where it is loaded, so one
 * module serves each process that has the file in turn, and the next dump as well.
 */
#pragma once

#include "modules/module.h"
#include "target/target.h"

struct module_list {
    VECTOR(struct module *) list;
};

/* All zeros is an empty pool. */
struct module_pool {
    struct module_list fresh; /* used since the last module_pool_age */
    struct module_list aged;
};

/* Takes the module. */
void module_pool_put(struct module_pool *pool, struct module *module);
/*
 * Removes one that was made from the file behind the mapping, or from this process's memory there;
 * or returns NULL. The caller checks that the contents are still the same.
 */
struct module *module_pool_take(struct module_pool *pool, const struct target *target,
                                const struct mapping *mapping);
/* Frees the modules that have not been used since the last call. */
void module_pool_age(struct module_pool *pool);
void module_pool_free(struct module_pool *pool);

/* What module->scope must be for a module of this target. */
struct key module_scope(const struct target *target, const struct module *module);
