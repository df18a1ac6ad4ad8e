/* Compressed input, through libarchive: gzip, zstd, xz, bzip2, lz4 and zip. */
#pragma once

#include "base/error.h"

/* Where the unpacked bytes go. */
struct unpack_sink {
    /* The error completes "FILE ...". */
    struct error *(*add)(struct unpack_sink *self, const void *bytes, size_t size);
    /* The last `size` bytes that were added. */
    const uint8_t *(*tail)(struct unpack_sink *self, size_t size);
    bool is_corrupt; /* set if what was added may be wrong, and not only cut short */
};

/*
 * Bytes that are not compressed pass through, and files may have been joined with cat. The error
 * completes "FILE ...".
 */
MUST_CHECK struct error *unpack(const uint8_t *bytes, size_t size, struct unpack_sink *sink);
