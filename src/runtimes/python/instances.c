#include "runtimes/python/instances.h"

#include "runtimes/heap_search.h"
#include "runtimes/python/containers.h"

#define MAX_TYPES 4096

static void gather_types(struct py_heap *live, const struct py_items *roots, struct hash_map *types)
{
    AUTO_OWNER(struct py_items, list) pending = {0}, subclasses = {0};
    VECTOR_EACH (root, &roots->list)
        vector_push(&pending.list, *root);
    while (pending.list.count && types->count < MAX_TYPES) {
        uint64_t type = py_type_at(live, pending.list.items[--pending.list.count].value)->address;
        if (!type || hash_map_find(types, type))
            continue;
        hash_map_put(types, type, 0);
        py_dict_items(live, py_get(live, type, TYPE_SUBCLASSES), &subclasses);
        VECTOR_EACH (weak, &subclasses.list)
            vector_push(&pending.list,
                        (struct py_item){.value = py_get(live, weak->value, OBJECT_FIRST)});
    }
}

void py_find_instances(struct py_world *world, const struct py_items *types, const char *what,
                       struct py_items *instances)
{
    struct hash_map wanted = {0};
    gather_types(&world->live, types, &wanted);
    AUTO_OWNER(struct found_words, addresses) found = {0};
    heap_search(world->process, world->walk->warnings, &wanted, what, &found);
    VECTOR_EACH (address, &found.addresses)
        vector_push(&instances->list,
                    (struct py_item){.value = *address -
                                              remote_constant(&world->live.remote, OBJECT_TYPE)});
    hash_map_free(&wanted);
}
