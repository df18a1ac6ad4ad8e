#include "modules/module_pool.h"

/* A copy from memory has been relocated, but for the vDSO, which is the same in every process. */
static bool is_movable(const struct module *module)
{
    return !module->file->owned_image || !module->inode;
}

/* The root decides which debug files are found. */
struct key module_scope(const struct target *target, const struct module *module)
{
    if (is_movable(module))
        return target->root_identity;
    return KEY((uint64_t)target->identity.pid, target->identity.start_ticks);
}

static bool serves(const struct module *module, const struct target *target,
                   const struct mapping *mapping)
{
    struct key scope = module_scope(target, module);
    return module->inode == mapping->inode && module->device == mapping->device &&
           same_string(module->path, mapping->path) && key_compare(&module->scope, &scope) == 0 &&
           (is_movable(module) || module->anchor == mapping->start);
}

static struct module *take_from(struct module_list *modules, const struct target *target,
                                const struct mapping *mapping)
{
    VECTOR_EACH (entry, &modules->list) {
        struct module *module = *entry;
        if (serves(module, target, mapping)) {
            *entry = modules->list.items[--modules->list.count];
            return module;
        }
    }
    return NULL;
}

void module_pool_put(struct module_pool *pool, struct module *module)
{
    module->search = NULL;
    vector_push(&pool->fresh.list, module);
}

struct module *module_pool_take(struct module_pool *pool, const struct target *target,
                                const struct mapping *mapping)
{
    struct module *module = take_from(&pool->fresh, target, mapping);
    return module ? module : take_from(&pool->aged, target, mapping);
}

void module_pool_age(struct module_pool *pool)
{
    VECTOR_EACH (module, &pool->aged.list)
        module_free(*module);
    vector_free(&pool->aged.list);
    *pool = (struct module_pool){.aged = pool->fresh};
}

void module_pool_free(struct module_pool *pool)
{
    module_pool_age(pool);
    module_pool_age(pool);
}
