#include "remote/ownership.h"

#include "base/clock.h"
#include "base/hash_map.h"
#include "remote/record.h"

#define WORD sizeof(uint64_t)
#define MOST_OBJECTS 200000
#define OBJECTS_BETWEEN_CLOCKS 1024
#define NO_PARENT SIZE_MAX

struct reached {
    uint64_t object, owner;
    size_t parent;
    bool is_shared, is_leaf;
};

struct ownership {
    struct object_graph graph;
    VECTOR(struct reached) list; /* nearest first */
    struct hash_map by_object;
    size_t visited; /* the one at hand */
};

struct ownership *ownership_new(const struct object_graph *graph)
{
    struct ownership *search = xcalloc(1, sizeof(*search));
    search->graph = *graph;
    return search;
}

static void reach(struct ownership *search, uint64_t pointer, uint64_t owner, size_t parent)
{
    const struct object_graph *graph = &search->graph;
    uint64_t resolved = graph->resolve ? graph->resolve(graph->context, pointer) : pointer;
    uint64_t object = graph->resolve ? resolved & ~(uint64_t)WITHOUT_REFERENCES : resolved;
    if (object % WORD || !ranges_contain(graph->memory, object))
        return;
    const uint64_t *known = hash_map_find(&search->by_object, object);
    if (known) {
        search->list.items[*known].is_shared |= search->list.items[*known].owner != owner;
    } else if (search->list.count < MOST_OBJECTS) {
        hash_map_put(&search->by_object, object, search->list.count);
        vector_push(&search->list,
                    (struct reached){object, owner, parent, .is_leaf = object != resolved});
    }
}

static void follow(struct ownership *search, struct address_range range, uint64_t owner,
                   size_t parent)
{
    const struct object_graph *graph = &search->graph;
    uint8_t bytes[SMALL_PAGE];
    for (uint64_t start = range.start; start < range.end && search->list.count < MOST_OBJECTS;
         start += sizeof(bytes)) {
        struct span span = {
            start,
            graph->source->read(graph->source, start, bytes, MIN(range.end - start, sizeof(bytes))),
            bytes};
        for (size_t at = 0; at < span.size; at += graph->width) {
            uint64_t value = place_value((struct field_place){at, graph->width}, span);
            if (value)
                reach(search, graph->base - graph->tag + (value << graph->shift), owner, parent);
            // In a frame a reference may be wide where those in objects are narrow.
            if (parent == NO_PARENT && graph->width < WORD && at % WORD == 0)
                reach(search, record_word(span, at), owner, parent);
        }
        if (!span.size)
            return;
    }
}

void ownership_add_frames(struct ownership *search, uint64_t owner, struct address_range frames)
{
    follow(search, (struct address_range){align_down(frames.start, WORD), frames.end}, owner,
           NO_PARENT);
}

void ownership_add_root(struct ownership *search, uint64_t owner, uint64_t pointer)
{
    reach(search, pointer, owner, NO_PARENT);
}

void ownership_add_reference(struct ownership *search, uint64_t pointer)
{
    struct reached from = search->list.items[search->visited];
    if (!from.is_shared)
        reach(search, pointer, from.owner, search->visited);
}

static bool is_behind_shared(const struct ownership *search, const struct reached *reached)
{
    for (size_t at = reached->parent; at != NO_PARENT; at = search->list.items[at].parent)
        if (search->list.items[at].is_shared)
            return true;
    return false;
}

bool ownership_run(struct ownership *search)
{
    const struct object_graph *graph = &search->graph;
    for (size_t i = 0; i < search->list.count; i++) {
        if (i % OBJECTS_BETWEEN_CLOCKS == 0 && deadline_passed(graph->deadline))
            return false;
        struct reached reached = search->list.items[search->visited = i];
        uint8_t head[OBJECT_HEAD_SIZE] = {0};
        if (reached.is_leaf ||
            !graph->source->read(graph->source, reached.object, head, sizeof(head)))
            continue;
        struct object_part part = graph->visit(graph->context, reached.object, head);
        if (!reached.is_shared)
            follow(search,
                   (struct address_range){reached.object + part.start, reached.object + part.end},
                   reached.owner, i);
    }
    return search->list.count < MOST_OBJECTS;
}

uint64_t ownership_owner(const struct ownership *search, uint64_t object)
{
    const uint64_t *index = hash_map_find(&search->by_object, object);
    const struct reached *reached = index ? &search->list.items[*index] : NULL;
    return reached && !is_behind_shared(search, reached) ? reached->owner : 0;
}

void ownership_free(struct ownership *search)
{
    vector_free(&search->list);
    hash_map_free(&search->by_object);
    free(search);
}
