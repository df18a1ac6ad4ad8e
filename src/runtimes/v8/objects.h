/*
 * V8's heap, read while the target runs. An object is given by its address, without the tag, and 0
 * is none. The collector may have moved it, so each is checked for its type before it is believed.
 */
#pragma once

#include "base/hash_map.h"
#include "remote/page_cache.h"
#include "remote/record.h"
#include "runtimes/v8/layout.h"

#define NODE_LABEL "node"
#define FIRST_OTHER_TYPE 128 /* than a string's */

struct v8_heap {
    struct remote remote;
    const struct v8_build *build;
    struct page_cache fresh; /* for one string at a time */
    struct arena arena;      /* for all that is read from it */
    struct hash_map functions, scripts, codes, lines, properties;
    struct span bytecode_sizes;
    bool sizes_sought;
};

/* The object that a word refers to, strongly or weakly. */
static inline uint64_t v8_object(uint64_t word)
{
    return word & 1 ? word & ~UINT64_C(3) : 0;
}

static inline int32_t v8_integer(uint64_t word)
{
    return (int32_t)(word >> 32);
}

static inline unsigned v8_number_of(const struct v8_heap *heap, enum v8_type type)
{
    return (unsigned)heap->build->types.at[type].offset;
}

uint64_t v8_member(struct v8_heap *heap, uint64_t object, enum v8_field field);
uint64_t v8_item(struct v8_heap *heap, uint64_t array, uint64_t index);
/* UINT32_MAX for what is no object, or has moved. */
unsigned v8_type_of(struct v8_heap *heap, uint64_t object);
/* The object if it has that type. */
uint64_t v8_as(struct v8_heap *heap, uint64_t object, enum v8_type type);
uint64_t v8_code_kind(struct v8_heap *heap, uint64_t code);
/* The address of its first instruction. */
uint64_t v8_code_start(struct v8_heap *heap, uint64_t code);
/* A copy of a byte array's or a bytecode's contents, or an empty span. */
struct span v8_bytes(struct v8_heap *heap, uint64_t object);
void v8_heap_free(struct v8_heap *heap);
