#include "modules/inflate.h"

#include "base/alloc.h"
#include "base/guard.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#define MAX_RATIO 100
#define ALWAYS_ALLOWED (32 * MIB)
#define MAX_XZ_DICTIONARY (128 * MIB)

size_t inflate_limit(size_t compressed_size)
{
    return MIN(MAX_INFLATED_SIZE, ALWAYS_ALLOWED + MIN(compressed_size, GIB) * MAX_RATIO);
}

static bool inflate_zlib(struct span input, void *output, size_t size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool inflated = state && libdeflate_zlib_decompress(state, input.bytes, input.size, output,
                                                        size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return inflated;
}

bool inflate_exactly(enum compression compression, struct span input, void *output, size_t size)
{
    switch (compression) {
    case COMPRESSION_ZLIB:
        return inflate_zlib(input, output, size);
    case COMPRESSION_ZSTD:
        return ZSTD_decompress(output, size, input.bytes, input.size) == size;
    }
    return false;
}

struct error *inflate_xz(struct span input, void **output, size_t *size)
{
    lzma_stream stream = {.next_in = input.bytes, .avail_in = input.size};
    size_t limit = inflate_limit(input.size), capacity = 0;
    uint8_t *bytes = NULL;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_DICTIONARY, 0);
    while (status == LZMA_OK && stream.total_out < limit) {
        if (stream.total_out == capacity) {
            capacity = MIN(limit, MAX(capacity * 2, 256 * KIB));
            if (!guard_has_room(capacity)) {
                status = LZMA_MEM_ERROR;
                break;
            }
            bytes = xreallocarray(bytes, capacity, 1);
            stream.next_out = bytes + stream.total_out;
            stream.avail_out = capacity - stream.total_out;
        }
        status = lzma_code(&stream, LZMA_FINISH);
    }
    *size = stream.total_out;
    lzma_end(&stream);
    if (status == LZMA_STREAM_END) {
        *output = bytes;
        return NULL;
    }
    free(bytes);
    if (status == LZMA_MEM_ERROR)
        return error_os(ENOMEM, "inflate it");
    if (status == LZMA_OK)
        return error_new(ERROR_FAILED, "it inflates to more than the limit of %zu MiB",
                         limit / MIB);
    return error_new(ERROR_FAILED, "its xz data is corrupt");
}
