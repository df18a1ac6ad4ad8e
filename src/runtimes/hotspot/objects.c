#include "runtimes/hotspot/objects.h"

#include "base/text.h"

#define MAX_FLAGS 8192
#define MAX_STRING_BYTES 1024
#define FIRST_WITH_MIRROR_HANDLE 10

enum flag { NARROW_REFERENCES, NARROW_CLASSES, COMPACT_HEADERS, ZGC, GENERATIONAL, SHENANDOAH };

static unsigned read_flags(const struct remote *vm, uint64_t *heap_limit)
{
    static const char *const names[] = {"UseCompressedOops",       "UseCompressedClassPointers",
                                        "UseCompactObjectHeaders", "UseZGC",
                                        "ZGenerational",           "UseShenandoahGC"};
    unsigned set = 1U << NARROW_CLASSES; // From 27 on there is no choice.
    uint64_t flag = remote_static(vm, FLAGS);
    for (uint64_t left = MIN(remote_static(vm, FLAG_COUNT), MAX_FLAGS); left--;
         flag += remote_size(vm, FLAG)) {
        char name[32] = "";
        memory_read_string(vm->memory, remote_get(vm, flag, FLAG_NAME), name, sizeof(name));
        if (same_string(name, "MaxHeapSize"))
            *heap_limit = remote_word(vm, remote_get(vm, flag, FLAG_VALUE));
        for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
            uint8_t value = 0;
            if (same_string(name, names[i]) &&
                memory_read(vm->memory, remote_get(vm, flag, FLAG_VALUE), &value, 1))
                set = (set & ~(1U << i)) | (value != 0) << i;
        }
    }
    return set;
}

void java_model_init(struct java_model *model, struct jvm *jvm)
{
    const struct remote *vm = &jvm->vm;
    *model = (struct java_model){jvm};
    if (!layout_has_feature(&jvm->layout, FEATURE_OBJECTS))
        return;
    unsigned flags = read_flags(vm, &model->heap_limit);
    model->has_narrow_references = flags >> NARROW_REFERENCES & 1;
    model->has_compact_headers = flags >> COMPACT_HEADERS & 1;
    model->has_narrow_classes = flags >> NARROW_CLASSES & 1;
    model->loses_moved_objects = flags >> SHENANDOAH & 1;
    model->reference_base = remote_static(vm, OOP_BASE);
    model->reference_shift = remote_static(vm, OOP_SHIFT) % 32;
    model->class_base = remote_static(vm, CLASS_BASE);
    model->class_shift = remote_static(vm, CLASS_SHIFT) % 32;
    model->collected_heap = remote_static(vm, COLLECTED_HEAP);
    bool is_generational = flags >> GENERATIONAL & 1 || !jvm_has(jvm, X_GOOD_MASK);
    if (flags >> ZGC & 1)
        model->loses_moved_objects =
            !zgc_init(&model->zgc, is_generational ? ZGC_GENERATIONAL : ZGC_SINGLE, vm);
    model->zgc.has_inverted_colours = jvm->abi->has_inverted_colours;
    java_library_find(jvm, &model->library);
}

struct java_heap java_heap_of(const struct java_model *model, struct memory *memory)
{
    struct java_heap heap = {model, {&model->jvm->layout, memory}};
    heap.is_collecting = remote_get(&heap.memory, model->collected_heap, HEAP_IS_COLLECTING);
    heap.colour = model->zgc.kind ? remote_word(&heap.memory, model->zgc.colour_address) : 0;
    heap.epoch =
        hash_mix(heap.colour, remote_get(&heap.memory, model->collected_heap, HEAP_COLLECTIONS));
    return heap;
}

bool java_heap_is_current(const struct java_heap *heap)
{
    struct java_heap now = java_heap_of(heap->model, &heap->model->jvm->process->target->memory);
    return now.epoch == heap->epoch && !now.is_collecting && !heap->is_collecting;
}

bool java_heap_is_sound(const struct java_heap *heap)
{
    return !heap->is_collecting && !heap->model->loses_moved_objects;
}

uint64_t java_decode_narrow(const struct java_heap *heap, uint32_t reference)
{
    return reference
               ? heap->model->reference_base + ((uint64_t)reference << heap->model->reference_shift)
               : 0;
}

uint64_t java_decode_wide(struct java_heap *heap, uint64_t reference)
{
    const struct zgc *zgc = &heap->model->zgc;
    return zgc->kind ? zgc_resolve(zgc, &heap->memory, heap->colour, reference) : reference;
}

uint64_t java_reference_at(struct java_heap *heap, uint64_t slot)
{
    uint32_t narrow = 0;
    if (!slot)
        return 0;
    if (!heap->model->has_narrow_references)
        return java_decode_wide(heap, remote_word(&heap->memory, slot));
    memory_read_u32(heap->memory.memory, slot, &narrow);
    return java_decode_narrow(heap, narrow);
}

uint64_t java_root(struct java_heap *heap, uint64_t base, enum hotspot_field field,
                   unsigned first_major_with_handle)
{
    uint64_t value = remote_get(&heap->memory, base, field);
    if (value && heap->model->jvm->major >= first_major_with_handle)
        value = remote_word(&heap->memory, value);
    return java_decode_wide(heap, value);
}

uint64_t java_mirror(struct java_heap *heap, uint64_t class)
{
    return java_root(heap, class, CLASS_MIRROR, FIRST_WITH_MIRROR_HANDLE);
}

const struct java_class *java_class_of(struct java_heap *heap, uint64_t object)
{
    const struct java_model *model = heap->model;
    uint64_t header[2];
    if (!object || !memory_read(heap->memory.memory, object, header, sizeof(header)) ||
        heap->only_copies)
        return NULL;
    return java_class_at(model->jvm, java_decode_class(model, java_class_word(model, header)));
}

bool java_has(struct java_heap *heap, uint64_t object, enum java_field field)
{
    const struct java_library *library = &heap->model->library;
    return object && library->at[field].offset &&
           (java_class_extends(java_class_of(heap, object), library->at[field].class) ||
            heap->only_copies);
}

uint64_t java_slot(struct java_heap *heap, uint64_t object, enum java_field field)
{
    return java_has(heap, object, field) ? object + heap->model->library.at[field].offset : 0;
}

uint64_t java_reference(struct java_heap *heap, uint64_t object, enum java_field field)
{
    return java_reference_at(heap, java_slot(heap, object, field));
}

uint64_t java_number(struct java_heap *heap, uint64_t object, enum java_field field, size_t size)
{
    uint64_t slot = java_slot(heap, object, field), value = 0;
    return slot && memory_read(heap->memory.memory, slot, &value, size) ? value : 0;
}

static uint64_t static_slot(struct java_heap *heap, enum java_field field)
{
    const struct java_library *library = &heap->model->library;
    uint64_t mirror =
        library->at[field].offset ? java_mirror(heap, library->at[field].class->address) : 0;
    return mirror ? mirror + library->at[field].offset : 0;
}

uint64_t java_static_reference(struct java_heap *heap, enum java_field field)
{
    return java_reference_at(heap, static_slot(heap, field));
}

uint64_t java_static_int(struct java_heap *heap, enum java_field field)
{
    uint64_t slot = static_slot(heap, field);
    uint32_t value;
    return slot && memory_read_u32(heap->memory.memory, slot, &value) ? value : UINT64_MAX;
}

/* Returns where its elements start, or 0. */
static uint64_t array_parts(struct java_heap *heap, uint64_t array, uint32_t *length)
{
    const struct java_model *model = heap->model;
    const struct java_class *class = java_class_of(heap, array);
    uint64_t length_offset = java_header_size(model);
    *length = 0;
    return class && class->layout < 0 &&
                   memory_read_u32(heap->memory.memory, array + length_offset, length)
               ? array + ((uint32_t) class->layout >> 16 & 0xff)
               : 0;
}

size_t java_array_length(struct java_heap *heap, uint64_t array)
{
    uint32_t length;
    array_parts(heap, array, &length);
    return length;
}

uint64_t java_array_element(struct java_heap *heap, uint64_t array, size_t index)
{
    uint32_t length;
    uint64_t elements = array_parts(heap, array, &length);
    size_t size = heap->model->has_narrow_references ? sizeof(uint32_t) : WORD;
    return index < length ? java_reference_at(heap, elements + index * size) : 0;
}

const char *java_string(struct java_heap *heap, uint64_t string, struct arena *arena)
{
    uint32_t length;
    uint64_t elements = array_parts(heap, java_reference(heap, string, STRING_BYTES), &length);
    uint16_t units[MAX_STRING_BYTES / 2];
    // In 8 it is an array of characters.
    bool has_characters = !heap->model->library.at[STRING_CODER].offset;
    length = MIN((size_t)length << has_characters, sizeof(units));
    if (!length || !memory_read(heap->memory.memory, elements, units, length))
        return NULL;
    AUTO_TEXT struct text text = {0};
    if (has_characters || java_number(heap, string, STRING_CODER, 1))
        text_add_utf16(&text, units, length / 2);
    else
        text_add_code_points(&text, units, length, 1);
    return arena_strdup(arena, text_string(&text));
}
