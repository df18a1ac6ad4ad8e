/*
 * Python's objects, by their addresses. Any address may be given, even 0 or rubbish: what is not
 * the object that was asked for reads as NULL, 0 or empty.
 */
#pragma once

#include "runtimes/python/layout.h"

#define PY_TYPE_IS_CLASS (1U << 9)
#define PY_TYPE_IS_TYPE (1U << 31)

/* The objects as one memory shows them. What it gives lasts as long as it does. */
struct py_heap {
    struct remote remote;
    const struct py_build *build;
    struct arena arena;
    struct hash_map types, strings, codes;
};

struct py_type {
    uint64_t address;
    const char *name; /* "" if there is no such type */
    uint64_t flags;
    uint64_t size;
};

struct py_item {
    uint64_t key;
    uint64_t value;
};

/* All zeros is an empty one. The functions that fill one replace what it had. */
struct py_items {
    VECTOR(struct py_item) list;
};

struct py_heap py_heap_of(const struct py_build *build, struct memory *memory);
/* Later reads are fresh, and what it has given stays valid. */
void py_heap_forget(struct py_heap *heap);
void py_heap_free(struct py_heap *heap);

static inline uint64_t py_get(const struct py_heap *heap, uint64_t base, enum py_field field)
{
    return remote_get(&heap->remote, base, field);
}

static inline bool py_has(const struct py_heap *heap, enum py_field field)
{
    return layout_has(heap->remote.layout, field);
}

/* Neither gives NULL. */
const struct py_type *py_type_at(struct py_heap *heap, uint64_t address);
const struct py_type *py_type_of(struct py_heap *heap, uint64_t object);
bool py_is(struct py_heap *heap, uint64_t object, const char *type_name);
/* The object's type, or the nearest of its bases, that has this name; or NULL. */
const struct py_type *py_base_named(struct py_heap *heap, uint64_t object, const char *type_name);

/* In UTF-8. */
const char *py_string(struct py_heap *heap, uint64_t object);
struct span py_bytes(struct py_heap *heap, uint64_t object);
/* False unless it is an integer from 0 to 2^64 - 1. */
bool py_integer(struct py_heap *heap, uint64_t object, uint64_t *value);
/* Of a tuple. */
size_t py_length(struct py_heap *heap, uint64_t tuple);
uint64_t py_element(struct py_heap *heap, uint64_t tuple, size_t index);
/* What a bound method is bound to. */
uint64_t py_method_self(struct py_heap *heap, uint64_t method);
/* Of a function, a method or a method's descriptor. It may be qualified. */
const char *py_callable_name(struct py_heap *heap, uint64_t callable);
