#include "runtimes/v8/objects.h"

#include "base/text.h"

#define LONGEST_TEXT 4096
#define LONGEST_TABLE (16 * MIB)
#define MOST_STRING_PARTS 256
#define FIRST_OTHER_TYPE 128
#define NO_TYPE UINT32_MAX

/* The bits of a string's type. */
enum { SEQUENTIAL, JOINED, EXTERNAL, SLICED, THIN = 5, FORM_MASK = 7, ONE_BYTE = 8, UNCACHED = 16 };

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
static unsigned type_of(struct v8_heap *heap, uint64_t object)
{
    uint64_t map = v8_member(heap, object, OBJECT_MAP);
    uint64_t own_type = remote_get(&heap->remote, v8_member(heap, map, OBJECT_MAP), MAP_TYPE);
    return own_type == heap->build->types.at[TYPE_MAP].offset
               ? remote_get(&heap->remote, map, MAP_TYPE)
               : NO_TYPE;
}

uint64_t v8_as(struct v8_heap *heap, uint64_t object, enum v8_type type)
{
    const struct layout *types = &heap->build->types;
    return layout_has(types, type) && type_of(heap, object) == types->at[type].offset ? object : 0;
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

size_t v8_string_length(struct v8_heap *heap, uint64_t string)
{
    return type_of(heap, string) < FIRST_OTHER_TYPE
               ? remote_get(&heap->remote, string, STRING_LENGTH)
               : 0;
}

static bool read_units(struct memory *memory, uint64_t characters, bool is_narrow, size_t start,
                       size_t count, uint16_t *units)
{
    if (!is_narrow)
        return memory_read(memory, characters + 2 * start, units, 2 * count);
    const uint8_t *bytes = (uint8_t *)units;
    if (!memory_read(memory, characters + start, units, count))
        return false;
    while (count--)
        units[count] = bytes[count];
    return true;
}

struct string_part {
    uint64_t string;
    size_t start, count;
    uint16_t *units;
};

bool v8_string_read(struct v8_heap *heap, uint64_t string, size_t start, size_t count,
                    uint16_t *units)
{
    const struct remote *remote = &heap->remote;
    struct string_part parts[MOST_STRING_PARTS] = {{string, start, count, units}};
    size_t known = 1;
    for (size_t i = 0; i < known; i++) {
        struct string_part part = parts[i];
        if (!part.count)
            continue;
        if (part.start + part.count > v8_string_length(heap, part.string) ||
            known + 2 > MOST_STRING_PARTS)
            return false;
        unsigned type = type_of(heap, part.string), form = type & FORM_MASK;
        if (form == SEQUENTIAL || form == EXTERNAL) {
            uint64_t characters = form == SEQUENTIAL
                                      ? remote_address(remote, part.string, STRING_CHARACTERS)
                                      : remote_get(remote, part.string, STRING_EXTERNAL);
            if (type & UNCACHED || !read_units(remote->memory, characters, type & ONE_BYTE,
                                               part.start, part.count, part.units))
                return false;
            continue;
        }
        struct string_part first = part;
        first.string = v8_member(heap, part.string, STRING_FIRST);
        if (form == SLICED)
            first.start += remote_get(remote, part.string, STRING_OFFSET);
        if (form == JOINED) {
            size_t seam = v8_string_length(heap, first.string);
            first.count = part.start < seam ? MIN(part.count, seam - part.start) : 0;
            parts[known++] = (struct string_part){
                v8_member(heap, part.string, STRING_SECOND), MAX(part.start, seam) - seam,
                part.count - first.count, part.units + first.count};
        }
        parts[known++] = first;
    }
    return true;
}

const char *v8_text(struct v8_heap *heap, uint64_t string)
{
    uint16_t units[LONGEST_TEXT];
    size_t length = MIN(v8_string_length(heap, string), LONGEST_TEXT);
    if (type_of(heap, string) == NO_TYPE || !v8_string_read(heap, string, 0, length, units))
        return NULL;
    AUTO_TEXT struct text text = {0};
    text_add_utf16(&text, units, length);
    return arena_strdup(&heap->arena, text_string(&text));
}

void v8_heap_free(struct v8_heap *heap)
{
    hash_map_free(&heap->functions);
    hash_map_free(&heap->scripts);
    hash_map_free(&heap->codes);
    arena_free(&heap->arena);
}
