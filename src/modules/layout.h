/* Where a struct's members are, by name, from a module's DWARF. */
#pragma once

#include "modules/module.h"

struct layout_query {
    const char *type; /* the tag or typedef of a struct at file scope */
    /*
     * Member names joined by dots, or "" for the whole struct. Members of anonymous unions and
     * structs count as their parent's. Of alternatives, "a.b|c", the first that exists is taken.
     */
    const char *path;
};

struct layout_member {
    uint32_t offset; /* in bytes, from the start of the type */
    uint32_t size;   /* the bytes that it touches; 0 if it was not found */
    uint8_t shift;   /* a bit field's lowest bit within the first of them */
    uint8_t bits;    /* a bit field's width, or 0 */
};

/* Answers each query in one pass over the units. False if the module has no usable DWARF. */
bool layout_find(struct module *module, const struct layout_query *queries, size_t count,
                 struct layout_member *members);

/* An integer or pointer member of a record, zero-extended. 0 if it is absent or not within. */
static inline uint64_t layout_value(struct layout_member member, struct span record)
{
    uint64_t value = 0;
    size_t size = MIN(member.size, sizeof(value));
    if (size == 0 || record.size < member.offset + size)
        return 0;
    memcpy(&value, record.bytes + member.offset, size);
    value >>= member.shift;
    return member.bits && member.bits < 64 ? value & ((UINT64_C(1) << member.bits) - 1) : value;
}

/* The same for the 64-bit word at an offset. */
static inline uint64_t layout_word(struct span record, size_t offset)
{
    return layout_value((struct layout_member){.offset = offset, .size = sizeof(uint64_t)}, record);
}
