/*
 * A copier that only reads a memory, so that one walk over a runtime's records serves before the
 * stop, during it, and afterwards on what the stop has copied.
 */
#pragma once

#include "snapshot/copier.h"

struct memory_copier {
    struct copier copier;
    struct memory *source;
    struct copied_bytes *bytes; /* lent without a copy where one span has them; or NULL */
    size_t held;                /* bytes in the arena */
    struct arena arena;
};

/* The snapshot gives the maps and the threads, of which it has none before the stop. */
void memory_copier_init(struct memory_copier *reader, struct memory *source,
                        const struct snapshot *snapshot, int64_t deadline);
/* Reads the snapshot's own bytes. */
void memory_copier_init_snapshot(struct memory_copier *reader, struct snapshot *snapshot);
/* Ends the life of the spans that it has given. It can be used again. */
void memory_copier_free(struct memory_copier *reader);

#define AUTO_COPIER __attribute__((cleanup(memory_copier_free)))
