/* Which memory glibc's malloc has given out. Freed memory often keeps its old contents. */
#pragma once

#include "remote/ranges.h"
#include "snapshot/maps.h"
#include "snapshot/memory.h"

struct block_use {
    enum { USE_UNKNOWN, USE_FREE, USE_INSIDE, USE_START } use;
    uint64_t size; /* from the address to its block's end */
};

/*
 * Fills one `uses` for each of the sorted addresses. A block in a thread's cache counts as given
 * out, but its first word is overwritten.
 */
void malloc_blocks_find(struct memory *memory, const struct maps *maps,
                        const struct ranges *present, const uint64_t *addresses, size_t count,
                        struct block_use *uses, int64_t deadline);
