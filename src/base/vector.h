/* Growable arrays. All zeros is an empty vector. Growing moves the items. */
#pragma once

#include "base/alloc.h"

#include <string.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Frees the items when a local vector leaves scope. */
#define AUTO_VECTOR AUTO_FREE

#define VECTOR_EACH(item, vector)                                                                  \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items;                                   \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define vector_reserve(vector, wanted)                                                             \
    ((vector)->items =                                                                             \
         vector_grow((vector)->items, &(vector)->capacity, (wanted), sizeof(*(vector)->items)))

/* The value is evaluated before the vector grows, so it may refer to the vector. */
#define vector_push(vector, ...)                                                                   \
    do {                                                                                           \
        __typeof__(*(vector)->items) pushed_ = (__VA_ARGS__);                                      \
        vector_reserve(vector, (vector)->count + 1);                                               \
        (vector)->items[(vector)->count++] = pushed_;                                              \
    } while (0)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_sort(vector, compare)                                                               \
    do {                                                                                           \
        if ((vector)->count > 1)                                                                   \
            qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare);            \
    } while (0)

#define vector_free(vector)                                                                        \
    do {                                                                                           \
        free((vector)->items);                                                                     \
        (vector)->items = NULL;                                                                    \
        (vector)->count = (vector)->capacity = 0;                                                  \
    } while (0)

/*
 * In a vector sorted by the uint64_t that each item starts with: how many items have a key of at
 * most `key`. The item before that index is the one that may cover an address.
 */
#define vector_upper_bound(vector, key)                                                            \
    sorted_upper_bound((vector)->items, (vector)->count, sizeof(*(vector)->items), key)

static inline __attribute__((returns_nonnull)) void *vector_grow(void *items, size_t *capacity,
                                                                 size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(wanted, MAX(*capacity * 2, 8));
    return xreallocarray(items, *capacity, item_size);
}

static inline size_t sorted_upper_bound(const void *items, size_t count, size_t item_size,
                                        uint64_t key)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The qsort order that vector_upper_bound needs. */
static inline int compare_leading_u64(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}
