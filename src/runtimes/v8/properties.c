#include "runtimes/v8/properties.h"

#include "runtimes/v8/strings.h"

#define WORD sizeof(uint64_t)
#define DESCRIPTOR_SIZE (3 * WORD) /* a name, details and a value */
#define NOWHERE UINT64_MAX

/* The bits of a mask, as a number. */
static uint64_t part_of(const struct v8_heap *heap, uint64_t word, enum v8_field mask_field)
{
    uint64_t mask = remote_constant(&heap->remote, mask_field);
    return (word & mask) >> __builtin_ctzll(mask);
}

/* The number of its field. */
static uint64_t find_among(struct v8_heap *heap, uint64_t map, const char *name, uint64_t most)
{
    const struct remote *remote = &heap->remote;
    uint64_t array = v8_member(heap, map, MAP_DESCRIPTORS);
    uint64_t count = part_of(heap, remote_get(remote, map, MAP_COUNTS), DESCRIPTOR_COUNT_MASK);
    for (uint64_t i = 0; i < MIN(count, most); i++) {
        uint64_t at = remote_address(remote, array, DESCRIPTORS_FIRST) + i * DESCRIPTOR_SIZE;
        uint64_t key = v8_object(remote_word(remote, at));
        uint64_t details = (uint64_t)v8_integer(remote_word(remote, at + WORD));
        struct v8_slot slot = v8_as(heap, key, TYPE_SYMBOL) ? v8_slot_of(heap, key, SYMBOL_NAME)
                                                            : (struct v8_slot){array, at};
        // A program has thousands of maps, and reading a string costs more than its length.
        if (remote_get(remote, v8_object(remote_word(remote, slot.address)), STRING_LENGTH) ==
                strlen(name) &&
            same_string(v8_text(heap, slot), name))
            return part_of(heap, details, PROPERTY_PLACE_MASK)
                       ? NOWHERE
                       : part_of(heap, details, PROPERTY_INDEX_MASK);
    }
    return NOWHERE;
}

bool v8_map_starts_with(struct v8_heap *heap, uint64_t map, const char *name)
{
    return find_among(heap, map, name, 1) != NOWHERE;
}

/* The first fields fill the end of the object, and the others are in an array. */
uint64_t v8_property(struct v8_heap *heap, uint64_t object, const char *name)
{
    const struct remote *remote = &heap->remote;
    uint64_t map = v8_as(heap, v8_member(heap, object, OBJECT_MAP), TYPE_MAP);
    uint64_t key = hash_mix(map, (uintptr_t)name);
    const uint64_t *known = hash_map_find(&heap->properties, key);
    uint64_t index = known ? *known : find_among(heap, map, name, UINT64_MAX);
    hash_map_put(&heap->properties, key, index);
    if (index == NOWHERE)
        return 0;
    uint64_t first = remote_get(remote, map, MAP_FIRST_FIELD);
    uint64_t inside = remote_get(remote, map, MAP_WORDS) - first;
    uint64_t outside =
        remote_address(remote, v8_member(heap, object, OBJECT_PROPERTIES), ARRAY_ITEMS);
    return remote_word(remote, index < inside ? object + (first + index) * WORD
                                              : outside + (index - inside) * WORD);
}

/* A boolean and its like have their number in the same place as a boxed one. */
double v8_value(struct v8_heap *heap, uint64_t word)
{
    double value = v8_integer(word);
    if (v8_object(word))
        memory_read(heap->remote.memory,
                    remote_address(&heap->remote, v8_object(word), NUMBER_VALUE), &value,
                    sizeof(value));
    return value;
}
