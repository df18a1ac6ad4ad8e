/* The bytes that a capture copied, as a memory. It borrows them. */
#pragma once

#include "arch/arch.h"
#include "base/vector.h"
#include "snapshot/memory.h"

struct copied_bytes {
    struct memory memory;
    VECTOR(struct span) spans; /* once sealed: sorted, not overlapping, perhaps adjacent */
    size_t recent;             /* the span of the last read */
};

void copied_bytes_init(struct copied_bytes *copied);
/* Where spans overlap, the one added later wins. */
void copied_bytes_add(struct copied_bytes *copied, struct span span);
/* Call once, after the last addition and before the first read. */
void copied_bytes_seal(struct copied_bytes *copied);
/* The span that holds address, or NULL: for scanning without a copy. */
const struct span *copied_bytes_find(struct copied_bytes *copied, uint64_t address);
void copied_bytes_free(struct copied_bytes *copied);
