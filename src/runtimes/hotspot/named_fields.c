#include "runtimes/hotspot/named_fields.h"

#include "base/text.h"

#define LONGEST_NAME 40

bool java_class_matches(const struct java_class *class, const char *const *patterns)
{
    while (class && !string_matches(class->name, patterns))
        class = class->super;
    return class;
}

bool java_is_a(struct java_heap *heap, uint64_t object, const char *const *patterns)
{
    return java_class_matches(java_class_of(heap, object), patterns);
}

uint32_t java_inherited_offset(struct jvm *jvm, const struct java_class *class,
                               const char *const *names)
{
    uint32_t offset = 0;
    for (; class && class->layout > 0 && !offset; class = class->super)
        for (const char *const *name = names; *name && !offset; name++)
            offset = java_field_offset(jvm, class, *name);
    return offset;
}

static uint32_t cached_offset(struct jvm *jvm, const struct java_class *class, const char *name)
{
    struct key key = {{(uintptr_t) class}, {name}};
    if (!key_map_find(&jvm->field_offsets, key))
        key_map_put(&jvm->field_offsets, key, java_inherited_offset(jvm, class, LIST(name)));
    return (uint32_t)*key_map_find(&jvm->field_offsets, key);
}

static uint64_t slot_at_end(struct java_heap *heap, uint64_t object, const char *path)
{
    for (;;) {
        char name[LONGEST_NAME] = "";
        size_t length = strcspn(path, ".");
        memcpy(name, path, MIN(length, sizeof(name) - 1));
        uint32_t offset = cached_offset(heap->model->jvm, java_class_of(heap, object), name);
        if (!offset || !path[length])
            return offset ? object + offset : 0;
        object = java_reference_at(heap, object + offset);
        path += length + 1;
    }
}

uint64_t java_follow(struct java_heap *heap, uint64_t object, const char *path)
{
    return java_reference_at(heap, slot_at_end(heap, object, path));
}

uint64_t java_follow_to_number(struct java_heap *heap, uint64_t object, const char *path,
                               size_t size)
{
    uint64_t slot = slot_at_end(heap, object, path), value = 0;
    return slot && memory_read(heap->memory.memory, slot, &value, size) ? value : 0;
}
