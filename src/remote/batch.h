/* Many reads through a copier, in few system calls. */
#pragma once

#include "snapshot/copier.h"

/* All zeros is an empty one. */
struct batch {
    VECTOR(struct address_range) ranges;
    struct span *spans; /* after batch_run, in step with the ranges. They are the copier's. */
};

#define AUTO_BATCH __attribute__((cleanup(batch_free)))

void batch_add(struct batch *batch, uint64_t start, size_t size);
/* A range that was not got whole has a span of size 0. False if there is one. */
bool batch_run(struct batch *batch, struct copier *copier);
void batch_free(struct batch *batch);

/* A batch of one. */
struct span copy_whole(struct copier *copier, uint64_t start, size_t size);
