/*
 * V8's strings. The collector moves a young one at any time, and soon gives its place to another
 * object. So a string is read afresh, and is believed only if its slot still refers to it after.
 */
#pragma once

#include "runtimes/v8/objects.h"

/* A word in an object. */
struct v8_slot {
    uint64_t holder, address;
};

static inline struct v8_slot v8_slot_of(struct v8_heap *heap, uint64_t object, enum v8_field field)
{
    return (struct v8_slot){object, remote_address(&heap->remote, object, field)};
}

/* At most `count` characters. `length` is that of the whole, and 0 for undefined or a number. */
bool v8_string_read(struct v8_heap *heap, struct v8_slot slot, size_t start, size_t count,
                    uint16_t *units, size_t *length);
/* In UTF-8. NULL for what cannot be read, or is another kind of object. */
const char *v8_text(struct v8_heap *heap, struct v8_slot slot);
