/*
 * A copier that reads a memory, so that one walk of the runtime's records serves before the stop,
 * during it, and afterwards on what the stop has copied.
 */
#pragma once

#include "runtimes/provider.h"

struct julia_reader {
    struct copier copier;
    struct memory *memory;
    struct copied_bytes *bytes; /* lent without a copy where one span has them; or NULL */
    size_t budget;              /* bytes that may still be copied */
    struct arena arena;
};

/* Reads the running target. The threads have no registers yet. */
void julia_reader_init_live(struct julia_reader *reader, struct runtime_context *context);
void julia_reader_init_snapshot(struct julia_reader *reader, struct runtime_context *context);
void julia_reader_free(struct julia_reader *reader);

/* A batch of reads through any copier. All zeros is an empty one. */
struct julia_batch {
    VECTOR(struct address_range) ranges;
    struct span *spans; /* after julia_batch_run, in step with the ranges */
};

void julia_batch_add(struct julia_batch *batch, uint64_t start, size_t size);
/* A range that was not got whole has a span of size 0. False if there is one. */
bool julia_batch_run(struct julia_batch *batch, struct copier *copier);
void julia_batch_free(struct julia_batch *batch);
#define AUTO_BATCH __attribute__((cleanup(julia_batch_free)))

/* A batch of one. */
struct span julia_copy(struct copier *copier, uint64_t start, size_t size);
