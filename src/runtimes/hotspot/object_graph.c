#include "runtimes/hotspot/object_graph.h"

#define MARK_STATE 3
#define IS_FORWARDED 3
#define LONGEST_MIRROR (64 * KIB)
#define LONGEST_CHUNK MIB

struct java_shape {
    uint64_t class; /* as it stands in a header */
    uint32_t size;  /* 0 if it has no references, or is no class; of an array, its header's */
    bool is_array, is_mirror, is_chunk;
    const void *wanted;
};

static const struct java_shape *read_shape(struct java_graph *graph, uint64_t key)
{
    struct java_shape *shape = hash_map_pointer(&graph->shapes, key);
    if (shape)
        return shape;
    shape = arena_copy(&graph->arena, &(struct java_shape){key}, sizeof(*shape));
    hash_map_put(&graph->shapes, key, (uintptr_t)shape);
    const struct java_model *model = graph->heap->model;
    const struct java_class *class = java_class_at(model->jvm, java_decode_class(model, key));
    const struct java_class *root = class;
    while (root && root->super)
        root = root->super;
    if (!root || !same_string(root->name, "java.lang.Object"))
        return shape;
    shape->is_array = class->layout < 0;
    shape->is_mirror = same_string(class->name, "java.lang.Class");
    if (!shape->is_array) {
        shape->size = (uint32_t) class->layout & ~(WORD - 1);
        shape->is_chunk = class == model->library.at[CHUNK_SIZE].class;
        shape->wanted = graph->census ? graph->census->wants(graph->census->context, class) : NULL;
    } else if (strchr("[L", class->name[1])) {
        shape->size = (uint32_t) class->layout >> 16 & 0xff;
    }
    return shape;
}

static struct object_part visit(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE])
{
    struct java_graph *graph = context;
    const struct java_model *model = graph->heap->model;
    uint64_t header[2];
    memcpy(header, head, sizeof(header));
    if ((header[0] & MARK_STATE) == IS_FORWARDED)
        return (struct object_part){0};
    uint64_t key = java_class_word(model, header);
    const struct java_shape **slot = &graph->recent[key % RECENT_SHAPES];
    if (!*slot || (*slot)->class != key)
        *slot = read_shape(graph, key);
    const struct java_shape *shape = *slot;
    if (shape->wanted)
        graph->census->visit(graph->census->context, object, shape->wanted);
    uint64_t first = java_header_size(model), width = model->has_narrow_references ? 4 : WORD;
    if (shape->is_array) {
        uint32_t length;
        memcpy(&length, head + first, sizeof(length));
        return (struct object_part){shape->size, shape->size ? shape->size + length * width : 0};
    }
    if (shape->is_mirror && graph->skips_statics)
        return (struct object_part){0};
    // The frames of a virtual thread follow the fields of their chunk.
    if (shape->is_chunk && graph->marking) {
        uint64_t frames = object + shape->size;
        marking_read_frames(
            graph->marking,
            (struct address_range){
                frames, frames + WORD * MIN(java_number(graph->heap, object, CHUNK_SIZE, 4),
                                            LONGEST_CHUNK)});
    }
    // A class's statics follow its mirror's own fields.
    const struct remote *vm = &model->jvm->vm;
    uint32_t words = 0;
    if (shape->is_mirror)
        memory_read_u32(graph->heap->memory.memory, object + remote_static(vm, MIRROR_SIZE_OFFSET),
                        &words);
    return (struct object_part){align_up(first, width),
                                MAX(shape->size, MIN((uint64_t)words * WORD, LONGEST_MIRROR))};
}

struct object_graph java_graph_describe(struct java_graph *graph, struct memory *source,
                                        const struct ranges *present, int64_t deadline)
{
    const struct java_model *model = graph->heap->model;
    bool is_narrow = model->has_narrow_references;
    return (struct object_graph){source,
                                 present,
                                 deadline,
                                 is_narrow ? 4 : WORD,
                                 .shift = is_narrow ? model->reference_shift : 0,
                                 .base = is_narrow ? model->reference_base : 0,
                                 .visit = visit,
                                 .context = graph};
}

static void add_mirror(void *argument, uint64_t class)
{
    struct java_graph *graph = argument;
    marking_add_root(graph->marking, java_mirror(graph->heap, class));
}

void java_graph_add_statics(struct java_graph *graph)
{
    java_each_class(graph->heap->model->jvm, true, add_mirror, graph);
}

void java_graph_free(struct java_graph *graph)
{
    hash_map_free(&graph->shapes);
    arena_free(&graph->arena);
}
