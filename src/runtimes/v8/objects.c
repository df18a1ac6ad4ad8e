#include "runtimes/v8/objects.h"

#define LONGEST_TABLE (16 * MIB)

uint64_t v8_member(struct v8_heap *heap, uint64_t object, enum v8_field field)
{
    return v8_object(remote_get(&heap->remote, object, field));
}

uint64_t v8_item(struct v8_heap *heap, uint64_t array, uint64_t index)
{
    if (index >= remote_get(&heap->remote, array, ARRAY_LENGTH))
        return 0;
    uint64_t items = remote_address(&heap->remote, array, ARRAY_ITEMS);
    return v8_object(remote_word(&heap->remote, items + index * sizeof(uint64_t)));
}

/* An object that has moved has its new address, with no tag, in place of its map. */
unsigned v8_type_of(struct v8_heap *heap, uint64_t object)
{
    uint64_t map = v8_member(heap, object, OBJECT_MAP);
    uint64_t own_type = remote_get(&heap->remote, v8_member(heap, map, OBJECT_MAP), MAP_TYPE);
    return own_type == v8_number_of(heap, TYPE_MAP) ? remote_get(&heap->remote, map, MAP_TYPE)
                                                    : UINT32_MAX;
}

uint64_t v8_as(struct v8_heap *heap, uint64_t object, enum v8_type type)
{
    const struct layout *types = &heap->build->types;
    return layout_has(types, type) && v8_type_of(heap, object) == v8_number_of(heap, type) ? object
                                                                                           : 0;
}

uint64_t v8_code_kind(struct v8_heap *heap, uint64_t code)
{
    return remote_get(&heap->remote, code, CODE_FLAGS) & remote_constant(&heap->remote, KIND_MASK);
}

uint64_t v8_code_start(struct v8_heap *heap, uint64_t code)
{
    return layout_has(heap->remote.layout, CODE_STREAM)
               ? remote_get(&heap->remote, code, CODE_START)
               : remote_address(&heap->remote, code, CODE_START);
}

struct span v8_bytes(struct v8_heap *heap, uint64_t object)
{
    bool is_bytecode = v8_as(heap, object, TYPE_BYTECODE);
    size_t size = remote_get(&heap->remote, object, ARRAY_LENGTH);
    if (size > LONGEST_TABLE || !(is_bytecode || v8_as(heap, object, TYPE_BYTE_ARRAY) ||
                                  v8_as(heap, object, TYPE_TRUSTED_BYTE_ARRAY)))
        return (struct span){0};
    uint64_t start =
        remote_address(&heap->remote, object, is_bytecode ? BYTECODE_BYTES : ARRAY_ITEMS);
    uint8_t *bytes = arena_alloc(&heap->arena, size);
    return memory_read(heap->remote.memory, start, bytes, size)
               ? (struct span){.bytes = bytes, .size = size}
               : (struct span){0};
}

void v8_heap_free(struct v8_heap *heap)
{
    hash_map_free(&heap->functions);
    hash_map_free(&heap->scripts);
    hash_map_free(&heap->codes);
    hash_map_free(&heap->lines);
    hash_map_free(&heap->properties);
    page_cache_free(&heap->fresh);
    arena_free(&heap->arena);
}
