/* Decompression within limits, so that a small file cannot claim all our memory. */
#pragma once

#include "arch/arch.h"
#include "base/error.h"

/* The most that one file's sections may inflate to. */
#define MAX_INFLATED_SIZE GIB

enum compression {
    COMPRESSION_ZLIB = 1, /* these two as in Elf64_Chdr */
    COMPRESSION_ZSTD = 2,
    COMPRESSION_DEFLATE = -1, /* without zlib's header */
};

/* The most that real debug data of this compressed size inflates to. */
size_t inflate_limit(size_t compressed_size);
/* Fills all of output, or fails. */
bool inflate_exactly(enum compression compression, struct span input, void *output, size_t size);

struct inflation {
    struct span input;
    void *output;
    size_t size;
    enum compression compression;
    bool succeeded;
};

/*
 * inflate_exactly on each, with a second CPU where that pays. If there is `other_work`, this thread
 * does that first.
 */
void inflate_all(struct inflation *inflations, size_t count, void (*other_work)(void *),
                 void *argument);

/* The caller frees the output. */
MUST_CHECK struct error *inflate_xz(struct span input, void **output, size_t *size);
