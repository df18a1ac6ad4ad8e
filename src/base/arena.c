#include "base/arena.h"

#include "base/alloc.h"
#include "base/text.h"

/* Most arenas stay small, and clearing a block takes time. */
#define FIRST_BLOCK_SIZE (2 * KIB)
#define BLOCK_SIZE (32 * KIB)

struct arena_block {
    struct arena_block *older;
    uint64_t bytes[];
};

static void *new_block(struct arena *arena, size_t size)
{
    struct arena_block *block = xcalloc(1, sizeof(*block) + size);
    block->older = arena->newest;
    arena->newest = block;
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = align_up(MAX(size, 1), sizeof(uint64_t));
    if (size > BLOCK_SIZE / 4)
        return new_block(arena, size);
    if (size > arena->left) {
        arena->left = arena->next || size > FIRST_BLOCK_SIZE ? BLOCK_SIZE : FIRST_BLOCK_SIZE;
        arena->next = new_block(arena, arena->left);
    }
    void *allocation = arena->next;
    arena->next += size;
    arena->left -= size;
    return allocation;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *string)
{
    return string ? arena_copy(arena, string, strlen(string) + 1) : NULL;
}

char *arena_strndup(struct arena *arena, const char *string, size_t length)
{
    length = strnlen(string, length);
    return memcpy(arena_alloc(arena, length + 1), string, length);
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    AUTO_TEXT struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return arena_strdup(arena, text_string(&text));
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = MAX(2 * count, 1);
    void *larger = arena_alloc(arena, *capacity * item_size);
    return count ? memcpy(larger, items, count * item_size) : larger;
}
