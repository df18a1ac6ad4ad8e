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

/* Declares local vectors, whose items are freed when they leave scope. */
#define AUTO_VECTOR(type) __attribute__((cleanup(cleanup_free), unused)) VECTOR(type)
/* The same for a struct that owns nothing but the vector `member`. */
// NOLINTBEGIN(bugprone-macro-parentheses): members take none.
#define AUTO_OWNER(type, member)                                                                   \
    _Static_assert(offsetof(type, member.items) == 0, "the vector must come first");               \
    __attribute__((cleanup(cleanup_free), unused)) type
// NOLINTEND(bugprone-macro-parentheses)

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

/* A `key` is a uint64_t in each item, written as `.member`, or as ITSELF if the item is one. */
#define ITSELF
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KEY_OFFSET(items, key)                                                                     \
    _Generic((*(items))key, uint64_t                                                               \
             : offsetof(                                                                           \
                 struct { __typeof__(*(items)) item; }, item key))
// NOLINTEND(bugprone-macro-parentheses)

#define vector_sort_by(vector, key) array_sort_by((vector)->items, (vector)->count, key)
#define array_sort_by(items, count, key)                                                           \
    sort_at(items, count, sizeof(*(items)), KEY_OFFSET(items, key))

/* In a vector that is sorted by that key: how many items have one of at most `value`. */
#define vector_upper_bound(vector, key, value)                                                     \
    array_upper_bound((vector)->items, (vector)->count, key, value)
#define array_upper_bound(items, count, key, value)                                                \
    upper_bound_at(items, count, sizeof(*(items)), KEY_OFFSET(items, key), value)
/* The last of those, which is the one that may cover an address; or NULL. */
#define vector_floor(vector, key, value)                                                           \
    ({                                                                                             \
        size_t above_ = vector_upper_bound(vector, key, value);                                    \
        above_ ? &(vector)->items[above_ - 1] : NULL;                                              \
    })
/* An item with just that key, or NULL. */
#define vector_find(vector, key, value)                                                            \
    ({                                                                                             \
        uint64_t wanted_ = (value);                                                                \
        __typeof__((vector)->items) floor_ = vector_floor(vector, key, wanted_);                   \
        /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                           \
        floor_ && (*floor_)key == wanted_ ? floor_ : NULL;                                         \
    })

static inline __attribute__((returns_nonnull)) void *vector_grow(void *items, size_t *capacity,
                                                                 size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(wanted, MAX(*capacity * 2, 8));
    return xreallocarray(items, *capacity, item_size);
}

static inline uint64_t key_at(const void *item, size_t offset)
{
    return *(const uint64_t *)((const char *)item + offset);
}

static inline size_t upper_bound_at(const void *items, size_t count, size_t item_size,
                                    size_t offset, uint64_t value)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (key_at(items, middle * item_size + offset) <= value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static inline int compare_at(const void *left, const void *right, void *offset)
{
    return compare_u64(key_at(left, (size_t)offset), key_at(right, (size_t)offset));
}

static inline void sort_at(void *items, size_t count, size_t item_size, size_t offset)
{
    if (count > 1)
        qsort_r(items, count, item_size, compare_at, (void *)offset);
}
