/*
 * V8's heap, read while the target runs. An object is given by its address, without the tag, and 0
 * is none. The collector may have moved it, so each is checked for its type before it is believed.
 */
#pragma once

#include "base/hash_map.h"
#include "remote/record.h"
#include "runtimes/v8/layout.h"

#define NODE_LABEL "node"

struct v8_heap {
    struct remote remote;
    const struct v8_build *build;
    struct arena arena; /* for all that is read from it */
    struct hash_map functions, scripts, codes;
    struct span bytecode_sizes;
    bool sizes_sought;
};

/* The object that a word refers to, strongly or weakly. */
static inline uint64_t v8_object(uint64_t word)
{
    return word & 1 ? word & ~UINT64_C(3) : 0;
}

uint64_t v8_member(struct v8_heap *heap, uint64_t object, enum v8_field field);
uint64_t v8_item(struct v8_heap *heap, uint64_t array, uint64_t index);
/* The object if it has that type. */
uint64_t v8_as(struct v8_heap *heap, uint64_t object, enum v8_type type);
/* A copy of a byte array's or a bytecode's contents, or an empty span. */
struct span v8_bytes(struct v8_heap *heap, uint64_t object);
/* 0 if it is no string. */
size_t v8_string_length(struct v8_heap *heap, uint64_t string);
bool v8_string_read(struct v8_heap *heap, uint64_t string, size_t start, size_t count,
                    uint16_t *units);
/* In UTF-8. Empty for an object that is no string, and NULL for what cannot be read. */
const char *v8_text(struct v8_heap *heap, uint64_t string);
void v8_heap_free(struct v8_heap *heap);
