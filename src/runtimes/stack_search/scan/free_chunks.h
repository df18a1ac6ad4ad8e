/* The free memory of glibc's malloc. A stack that lies in it looks parked, and is not. */
#pragma once

#include "remote/ranges.h"
#include "target/target.h"

struct free_chunks {
    VECTOR(struct free_chunk {
        uint64_t start;
        uint64_t size;
        bool is_top; /* the last of its heap */
    })
    list;
};

struct heap_walk {
    struct target *target;
    const struct maps *maps;
    const struct ranges *resident;
    const struct ranges *walk_to; /* heaps are walked as far as they hold any of this */
    const struct ranges *matters; /* chunks that hold none of this are left out */
    int64_t deadline;
};

/* While the target runs, so the result is only a hint. */
void free_chunks_find(struct free_chunks *chunks, const struct heap_walk *walk);
/* Adds what free_chunks_confirm will read to a tidy set. */
void free_chunks_add_marks(const struct free_chunks *chunks, struct ranges *wanted);
/* Adds the chunks that are still free in the snapshot to an empty set. */
void free_chunks_confirm(const struct free_chunks *chunks, struct memory *snapshot,
                         struct ranges *freed);
