/* Checked reads of a remote struct's fields, in the target or in a copy of the struct. */
#pragma once

#include "arch/arch.h"
#include "remote/layout.h"
#include "snapshot/memory.h"

#include <string.h>

/* An integer or a pointer in a copy, zero-extended. 0 if it is absent or not within the copy. */
static inline uint64_t place_value(struct field_place place, struct span record)
{
    uint64_t value = 0;
    size_t size = MIN(place.size, sizeof(value));
    if (size == 0 || record.size < size || place.offset > record.size - size)
        return 0;
    if (size == sizeof(value))
        memcpy(&value, record.bytes + place.offset, sizeof(value));
    else
        memcpy(&value, record.bytes + place.offset, size);
    value >>= place.shift;
    return place.bits && place.bits < 64 ? value & ((UINT64_C(1) << place.bits) - 1) : value;
}

static inline uint64_t record_get(const struct layout *layout, struct span record, unsigned field)
{
    return place_value(layout->at[field], record);
}

/* The 64-bit word at an offset. */
static inline uint64_t record_word(struct span record, size_t offset)
{
    return place_value((struct field_place){offset, sizeof(uint64_t)}, record);
}

/* Some memory, and the layout by which to read it. */
struct remote {
    const struct layout *layout;
    struct memory *memory;
};

/* False if the struct is null or unreadable, or this build lacks the field. */
bool remote_read(const struct remote *remote, uint64_t base, unsigned field, uint64_t *value);
/* The same with 0 for any failure, which suits pointers: a chain of them needs only one test. */
uint64_t remote_get(const struct remote *remote, uint64_t base, unsigned field);
/* The same, sign-extended. */
int64_t remote_get_signed(const struct remote *remote, uint64_t base, unsigned field);
/* A static member's value, or 0. */
uint64_t remote_static(const struct remote *remote, unsigned field);
/* The pointer at an address, or 0. */
uint64_t remote_word(const struct remote *remote, uint64_t address);

/* Where the field is; 0 if the struct is null or lacks it. */
static inline uint64_t remote_address(const struct remote *remote, uint64_t base, unsigned field)
{
    return base && layout_has(remote->layout, field) ? base + remote->layout->at[field].offset : 0;
}

/* A constant's value, or a field's offset. */
static inline uint64_t remote_constant(const struct remote *remote, unsigned field)
{
    return remote->layout->at[field].offset;
}

/* For a field that stands for a whole struct. */
static inline uint64_t remote_size(const struct remote *remote, unsigned field)
{
    return remote->layout->at[field].size;
}

/* base->a->b->c, or 0 if any step fails. */
#define REMOTE_CHAIN(remote, base, ...)                                                            \
    remote_chain(remote, base, (const unsigned[]){__VA_ARGS__},                                    \
                 ARRAY_SIZE(((const unsigned[]){__VA_ARGS__})))
uint64_t remote_chain(const struct remote *remote, uint64_t base, const unsigned *fields,
                      size_t count);
