/* Many small allocations with one lifetime. All zeros is an empty arena. Nothing in it moves. */
#pragma once

#include "base/macros.h"

struct arena {
    struct arena_block *newest;
    char *next;
    size_t left;
};

/* Zeroed, and aligned for integers and pointers. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *bytes, size_t size)
    __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *arena_strdup(struct arena *arena, const char *string);
char *arena_strndup(struct arena *arena, const char *string, size_t length);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(struct arena *arena);

/* vector_push for a VECTOR whose items are in the arena, and so are never freed by themselves. */
#define arena_push(arena, vector, ...)                                                             \
    do {                                                                                           \
        (vector)->items = arena_grow(arena, (vector)->items, (vector)->count, &(vector)->capacity, \
                                     sizeof(*(vector)->items));                                    \
        (vector)->items[(vector)->count++] = (__VA_ARGS__);                                        \
    } while (0)
void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t item_size)
    __attribute__((returns_nonnull));
