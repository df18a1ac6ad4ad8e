#include "runtimes/v8/strings.h"

#include "base/text.h"
#include "remote/settled.h"

#define LONGEST_TEXT 4096
#define MOST_STRING_PARTS 256

/* The bits of a string's type. */
enum { SEQUENTIAL, JOINED, EXTERNAL, SLICED, THIN = 5, FORM_MASK = 7, ONE_BYTE = 8, UNCACHED = 16 };

static size_t length_of(struct v8_heap *heap, uint64_t string)
{
    return v8_type_of(heap, string) < FIRST_OTHER_TYPE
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

/* An external string has their address after that of its resource. */
static uint64_t cached_characters(const struct remote *remote, uint64_t string)
{
    return remote_word(remote, remote_address(remote, string, STRING_RESOURCE) + sizeof(string));
}

struct string_part {
    uint64_t string;
    size_t start, count;
    uint16_t *units;
};

static bool read_parts(struct v8_heap *heap, uint64_t string, size_t start, size_t count,
                       uint16_t *units)
{
    const struct remote *remote = &heap->remote;
    struct string_part parts[MOST_STRING_PARTS] = {{string, start, count, units}};
    size_t known = 1;
    for (size_t i = 0; i < known; i++) {
        struct string_part part = parts[i];
        if (!part.count)
            continue;
        if (part.start + part.count > length_of(heap, part.string) || known + 2 > MOST_STRING_PARTS)
            return false;
        unsigned type = v8_type_of(heap, part.string), form = type & FORM_MASK;
        if (form == SEQUENTIAL || form == EXTERNAL) {
            uint64_t characters = form == SEQUENTIAL
                                      ? remote_address(remote, part.string, STRING_CHARACTERS)
                                      : cached_characters(remote, part.string);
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
            size_t seam = length_of(heap, first.string);
            first.count = part.start < seam ? MIN(part.count, seam - part.start) : 0;
            parts[known++] = (struct string_part){
                v8_member(heap, part.string, STRING_SECOND), MAX(part.start, seam) - seam,
                part.count - first.count, part.units + first.count};
        }
        parts[known++] = first;
    }
    return true;
}

/* An object that has moved has lost its map, and its slots are no longer kept up to date. */
static bool still_holds(struct v8_heap *heap, struct v8_slot slot, uint64_t word)
{
    struct remote live = {heap->remote.layout, heap->fresh.source};
    return remote_word(&live, slot.address) == word &&
           remote_get(&live, slot.holder, OBJECT_MAP) ==
               remote_get(&heap->remote, slot.holder, OBJECT_MAP);
}

struct string_reading {
    struct v8_heap *heap;
    struct v8_slot slot;
    struct string_part part;
    size_t length;
};

static uint64_t read_string(void *context, size_t item UNUSED)
{
    struct string_reading *reading = context;
    struct v8_heap *heap = reading->heap,
                   now = {{heap->remote.layout, &heap->fresh.memory}, heap->build};
    uint64_t word = remote_word(&now.remote, reading->slot.address), string = v8_object(word);
    size_t start = reading->part.start, length = reading->length = length_of(&now, string);
    bool is_fit =
        !string || v8_type_of(&now, string) < FIRST_OTHER_TYPE || v8_as(&now, string, TYPE_ODDBALL);
    return is_fit && start <= length &&
                   read_parts(&now, string, start, MIN(reading->part.count, length - start),
                              reading->part.units) &&
                   still_holds(heap, reading->slot, word)
               ? READING_FINAL
               : READING_TORN;
}

bool v8_string_read(struct v8_heap *heap, struct v8_slot slot, size_t start, size_t count,
                    uint16_t *units, size_t *length)
{
    struct string_reading reading = {heap, slot, {0, start, count, units}};
    page_cache_forget(&heap->fresh);
    bool is_read = read_settled((struct settling){read_string, &reading, 1, &heap->fresh});
    *length = is_read ? reading.length : 0;
    return is_read;
}

const char *v8_text(struct v8_heap *heap, struct v8_slot slot)
{
    uint16_t units[LONGEST_TEXT];
    size_t length;
    if (!v8_string_read(heap, slot, 0, LONGEST_TEXT, units, &length))
        return NULL;
    AUTO_TEXT struct text text = {0};
    text_add_utf16(&text, units, MIN(length, LONGEST_TEXT));
    return arena_strdup(&heap->arena, text_string(&text));
}
