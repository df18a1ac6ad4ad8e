#include "runtimes/python/instances.h"

#include "base/clock.h"
#include "remote/resident.h"
#include "remote/sweep.h"
#include "runtimes/python/containers.h"

#define USUAL_BUDGET (2 * SECOND)
#define MAX_TYPES 4096

struct search {
    struct hash_map types;
    uint64_t lowest, highest;
    uint64_t type_offset;
    struct py_items *instances;
};

static void gather_types(struct py_heap *live, const struct py_items *roots, struct search *search)
{
    AUTO_ITEMS struct py_items pending = {0}, subclasses = {0};
    VECTOR_EACH (root, &roots->list)
        vector_push(&pending.list, *root);
    while (pending.list.count && search->types.count < MAX_TYPES) {
        uint64_t type = py_type_at(live, pending.list.items[--pending.list.count].value)->address;
        if (!type || hash_map_find(&search->types, type))
            continue;
        hash_map_put(&search->types, type, 0);
        search->lowest = MIN(search->lowest, type);
        search->highest = MAX(search->highest, type);
        py_dict_items(live, py_get(live, type, TYPE_SUBCLASSES), &subclasses);
        VECTOR_EACH (weak, &subclasses.list)
            vector_push(&pending.list,
                        (struct py_item){.value = py_get(live, weak->value, OBJECT_FIRST)});
    }
}

/* Objects start at multiples of 16. */
static void search_pages(void *argument, struct span pages)
{
    struct search *search = argument;
    for (size_t at = search->type_offset % 16; at < pages.size; at += 16) {
        uint64_t word = record_word(pages, at);
        if (word >= search->lowest && word <= search->highest &&
            hash_map_find(&search->types, word))
            vector_push(&search->instances->list,
                        (struct py_item){.value = pages.start + at - search->type_offset});
    }
}

bool py_find_instances(struct py_world *world, const struct py_items *types,
                       struct py_items *instances)
{
    struct process *process = world->process;
    struct search search = {.lowest = UINT64_MAX,
                            .type_offset = remote_constant(&world->live.remote, OBJECT_TYPE),
                            .instances = instances};
    gather_types(&world->live, types, &search);
    int64_t now = clock_now(), deadline = now + (process->deadline - now) / 2;
    if (process->options->fibers != FIBERS_ALL)
        deadline = MIN(deadline, now + USUAL_BUDGET);
    struct residency pages = {0};
    struct sweep sweep = {process->target,           process->progress, deadline,
                          "searching for greenlets", search_pages,      &search};
    bool is_whole =
        !search.types.count ||
        (residency_list(process->target, world->walk->reader->maps,
                        process->options->fibers == FIBERS_ALL, deadline, &pages) &&
         sweep_run(&sweep, &pages.present) == ranges_size(&pages.present) && !pages.cut_short &&
         (process->options->fibers == FIBERS_ALL || !pages.swapped.list.count));
    residency_free(&pages);
    hash_map_free(&search.types);
    return is_whole;
}
