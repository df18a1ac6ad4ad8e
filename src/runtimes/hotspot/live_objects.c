#include "runtimes/hotspot/live_objects.h"

#include "remote/marking.h"

#define RECENT_SHAPES 251
#define MARK_STATE 3
#define IS_FORWARDED 3
#define LONGEST_MIRROR (64 * KIB)

struct shape {
    uint64_t class; /* as it stands in a header */
    uint32_t size;  /* 0 if it has no references, or is no class; of an array, its header's */
    bool is_array, is_mirror;
    const void *wanted;
};

struct visiting {
    struct java_heap *heap;
    const struct java_census *census;
    struct marking *marking;
    struct hash_map shapes;
    const struct shape *recent[RECENT_SHAPES];
    struct arena arena;
};

static const struct shape *read_shape(struct visiting *visiting, uint64_t key)
{
    struct shape *shape = hash_map_pointer(&visiting->shapes, key);
    if (shape)
        return shape;
    shape = arena_copy(&visiting->arena, &(struct shape){key}, sizeof(*shape));
    hash_map_put(&visiting->shapes, key, (uintptr_t)shape);
    const struct java_model *model = visiting->heap->model;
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
        shape->wanted = visiting->census->wants(visiting->census->context, class);
    } else if (strchr("[L", class->name[1])) {
        shape->size = (uint32_t) class->layout >> 16 & 0xff;
    }
    return shape;
}

static struct object_part visit(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE])
{
    struct visiting *visiting = context;
    const struct java_model *model = visiting->heap->model;
    uint64_t header[2];
    memcpy(header, head, sizeof(header));
    if ((header[0] & MARK_STATE) == IS_FORWARDED)
        return (struct object_part){0};
    uint64_t key = java_class_word(model, header);
    const struct shape **slot = &visiting->recent[key % RECENT_SHAPES];
    if (!*slot || (*slot)->class != key)
        *slot = read_shape(visiting, key);
    const struct shape *shape = *slot;
    if (shape->wanted)
        visiting->census->visit(visiting->census->context, object, shape->wanted);
    uint64_t first = java_header_size(model), width = model->has_narrow_references ? 4 : WORD;
    if (shape->is_array) {
        uint32_t length;
        memcpy(&length, head + first, sizeof(length));
        return (struct object_part){shape->size, shape->size ? shape->size + length * width : 0};
    }
    // A class's statics follow its mirror's own fields.
    const struct remote *vm = &model->jvm->vm;
    uint32_t words = 0;
    if (shape->is_mirror)
        memory_read_u32(visiting->heap->memory.memory,
                        object + remote_static(vm, MIRROR_SIZE_OFFSET), &words);
    return (struct object_part){align_up(first, width),
                                MAX(shape->size, MIN((uint64_t)words * WORD, LONGEST_MIRROR))};
}

static void add_mirror(void *argument, uint64_t class)
{
    struct visiting *visiting = argument;
    marking_add_root(visiting->marking, java_mirror(visiting->heap, class));
}

bool java_visit_live_objects(struct java_heap *heap, struct heap_search *search,
                             const struct java_threads *threads, const struct java_census *census)
{
    const struct java_model *model = heap->model;
    // ZGC's heap is shared memory, in which a read would fill a hole.
    if (model->zgc.kind)
        return false;
    bool is_narrow = model->has_narrow_references;
    struct visiting visiting = {heap, census};
    visiting.marking = marking_new(&(struct object_graph){
        search->process->target, &search->pages.present, search->deadline, is_narrow ? 4 : WORD,
        .shift = is_narrow ? model->reference_shift : 0,
        .base = is_narrow ? model->reference_base : 0, .visit = visit, .context = &visiting});
    java_each_class(model->jvm, true, add_mirror, &visiting);
    VECTOR_EACH (thread, threads) {
        marking_add_root(visiting.marking, java_thread_object(heap, thread));
        const struct thread *native = thread->record.thread;
        marking_add_stack(visiting.marking, native,
                          stack_in_use(search->process, native, &visiting.arena));
    }
    search->is_cut_short |= !marking_run(visiting.marking);
    marking_free(visiting.marking);
    hash_map_free(&visiting.shapes);
    arena_free(&visiting.arena);
    return true;
}
