/* The one way to read a target's bytes: live, from a snapshot, or through a runtime's view. */
#pragma once

#include "base/macros.h"

/* The smallest that a machine has. A larger page is several of these. */
#define SMALL_PAGE ((uint64_t)4096)

struct address_range {
    uint64_t start;
    uint64_t end;
};

struct memory {
    /* Copies up to size bytes, stopping at the first that cannot be read. Returns how many. */
    size_t (*read)(struct memory *self, uint64_t address, void *buffer, size_t size);
};

/* All of it, or false. A failed read is never a zero. */
static inline bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory->read(memory, address, buffer, size) == size;
}

static inline bool memory_read_u64(struct memory *memory, uint64_t address, uint64_t *value)
{
    return memory_read(memory, address, value, sizeof(*value));
}

static inline bool memory_read_u32(struct memory *memory, uint64_t address, uint32_t *value)
{
    return memory_read(memory, address, value, sizeof(*value));
}

/* A C string, cut to fit and always terminated. False if it runs into unreadable memory. */
bool memory_read_string(struct memory *memory, uint64_t address, char *buffer, size_t size);
