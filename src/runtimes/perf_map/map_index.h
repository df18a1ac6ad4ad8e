/* The lines of a perf map, "START SIZE NAME" in hex, by address. All zeros is an empty index. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"

#define MAP_INDEX_MAX_LINES (4 * MIB)

struct map_index {
    const char *text;
    VECTOR(struct map_entry) entries; /* in the file's order */
    /* Chains of entries, the latest first: one for each page modulo their number, and one more. */
    uint32_t *chains;
    VECTOR(struct map_link) links;
};

/*
 * Borrows text, which is under 4 GB. Skips malformed lines, a last one that has no end yet, and all
 * before the last MAP_INDEX_MAX_LINES.
 */
void map_index_build(struct map_index *index, const char *text, size_t length);
/* The name in the last line that covers address, copied to arena; or NULL. */
const char *map_index_find(const struct map_index *index, uint64_t address, struct arena *arena);
void map_index_free(struct map_index *index);
