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

/*
 * The links of a ring lie before it: 16 bytes from 3.8 on, and else 24 or 32 by patch release. An
 * object that has a type in its first field looks like another that starts a word later.
 */
bool py_is_tracked(struct py_heap *heap, uint64_t object)
{
    enum { FLAGS = 3, BEING_COLLECTED = 2 };
    if (py_type_at(heap, remote_word(&heap->remote, object))->address)
        return false;
    for (uint64_t links = object - 16; links >= object - 32; links -= sizeof(links)) {
        uint64_t next = remote_word(&heap->remote, links);
        uint64_t back = next ? remote_word(&heap->remote, next + sizeof(next)) : 0;
        if ((back & ~(uint64_t)FLAGS) == links ||
            (heap->build->minor >= 8 && links == object - 16 && back & BEING_COLLECTED))
            return true;
    }
    return false;
}
