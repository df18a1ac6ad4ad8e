#include "base/unpack.h"

#include "base/shared_library.h"
#include "base/text.h"

#include <archive.h>
#include <libdeflate.h>

/* It is loaded on demand, since what it depends on would slow every dump's start. */
static void *library;
#define CALL(function, ...) BUNDLED_FUNCTION(library, archive_##function)(__VA_ARGS__)

struct gzip_trailer {
    uint32_t checksum;
    uint32_t size; /* modulo 4 GiB */
};

/*
 * libarchive does not compare gzip's checksums, and damaged bytes may still parse. It does not say
 * where a member ends either, so each possible end is tried.
 */
static bool gzip_is_intact(const uint8_t *input, size_t size, const uint8_t *output, size_t left)
{
    static const char magic[] = "\x1f\x8b\x08";
    for (const uint8_t *at = input, *end = input + size; left && at < end;) {
        at = memmem(at + 1, end - at - 1, magic, strlen(magic));
        at = at ? at : end;
        struct gzip_trailer trailer;
        if (at - input < (ssize_t)sizeof(trailer))
            continue;
        memcpy(&trailer, at - sizeof(trailer), sizeof(trailer));
        for (uint64_t length = trailer.size; length <= left; length += 4 * GIB) {
            if (libdeflate_crc32(0, output, length) == trailer.checksum) {
                output += length;
                left -= length;
                break;
            }
        }
    }
    return !left;
}

static struct error *explain(struct archive *archive, struct unpack_sink *sink)
{
    const char *cause = CALL(error_string, archive);
    if (!cause || strcasestr(cause, "truncated"))
        return error_new(ERROR_FAILED, "is cut off: its compressed data ends early; copy it again");
    sink->is_corrupt = true;
    return error_new(ERROR_FAILED, "has damaged compressed data (%s); copy it again", cause);
}

static struct error *copy_entries(struct archive *archive, struct unpack_sink *sink, size_t *total)
{
    struct archive_entry *entry;
    int status;
    while ((status = CALL(read_next_header, archive, &entry)) == ARCHIVE_OK) {
        const void *block;
        size_t size;
        la_int64_t offset;
        while ((status = CALL(read_data_block, archive, &block, &size, &offset)) == ARCHIVE_OK) {
            struct error *error = size ? sink->add(sink, block, size) : NULL;
            if (error)
                return error;
            *total += size;
        }
        if (status != ARCHIVE_EOF)
            break;
    }
    return status == ARCHIVE_EOF ? NULL : explain(archive, sink);
}

/* Takes as much of the input as is in one format. */
static struct error *unpack_part(const uint8_t *bytes, size_t *size, struct unpack_sink *sink)
{
    struct archive *archive = BUNDLED_FUNCTION(library, archive_read_new)();
    // Not all filters, since some of the others start programs.
    CALL(read_support_filter_gzip, archive);
    CALL(read_support_filter_zstd, archive);
    CALL(read_support_filter_xz, archive);
    CALL(read_support_filter_bzip2, archive);
    CALL(read_support_filter_lz4, archive);
    CALL(read_support_format_zip_streamable, archive);
    CALL(read_support_format_raw, archive);
    CALL(read_support_format_empty, archive);
    size_t total = 0;
    struct error *error = CALL(read_open_memory, archive, bytes, *size) == ARCHIVE_OK
                              ? copy_entries(archive, sink, &total)
                              : explain(archive, sink);
    if (!error && CALL(filter_count, archive) == 2 && CALL(format, archive) == ARCHIVE_FORMAT_RAW) {
        *size = (size_t)CALL(filter_bytes, archive, -1);
        sink->is_corrupt = CALL(filter_code, archive, 0) == ARCHIVE_FILTER_GZIP &&
                           !gzip_is_intact(bytes, *size, sink->tail(sink, total), total);
        if (sink->is_corrupt)
            error = error_new(ERROR_FAILED,
                              "has damaged gzip data: its checksum is wrong; copy it again");
    }
    CALL(read_free, archive);
    return error;
}

struct error *unpack(const uint8_t *bytes, size_t size, struct unpack_sink *sink)
{
    const char *why = NULL;
    library = library ? library : shared_library_open("libarchive.so.13", &why);
    if (BUNDLED_FUNCTION(library, archive_read_new) == NULL)
        return error_new(ERROR_FAILED, "cannot be read without libarchive: %s", why);
    struct error *error = NULL;
    for (size_t part = size; size && part && !error; bytes += part, size -= part) {
        part = size;
        error = unpack_part(bytes, &part, sink);
    }
    return error;
}
