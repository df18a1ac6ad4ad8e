#include "format/read/decode.h"

#include <iconv.h>
#include <zlib.h>

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_WINDOW (MAX_WBITS + 16)
#define INFLATE_STEP (256 * KIB)

static void set_length(struct text *text, size_t length)
{
    text->length = length;
    text->bytes[length] = '\0';
}

static struct error *inflate_member(z_stream *stream, struct text *out)
{
    int status = Z_OK;
    while (status == Z_OK && out->length <= MAX_STORED_BYTES) {
        stream->next_out = (Bytef *)text_reserve(out, INFLATE_STEP);
        stream->avail_out = INFLATE_STEP;
        status = inflate(stream, Z_NO_FLUSH);
        set_length(out, out->length + INFLATE_STEP - stream->avail_out);
    }
    if (status == Z_STREAM_END && out->length <= MAX_STORED_BYTES)
        return NULL;
    if (status == Z_BUF_ERROR)
        return error_new(ERROR_FAILED, "is cut off: its gzip data ends early; copy it again");
    /* Bytes that fail their checksum may still parse, and then say something false. */
    text_truncate(out, 0);
    if (status == Z_OK || status == Z_STREAM_END)
        return error_new(ERROR_FAILED, "is too large: it unpacks to more than 1 GiB; split it");
    return error_new(ERROR_FAILED, "has damaged gzip data (%s); copy it again",
                     stream->msg ? stream->msg : zError(status));
}

/* Files may have been joined with cat, compressed or not. */
static struct error *gunzip(struct text *contents)
{
    z_stream stream = {.next_in = (Bytef *)contents->bytes, .avail_in = contents->length};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return error_new(ERROR_FAILED, "cannot be unpacked: out of memory");
    struct text plain = {0};
    struct error *error = NULL;
    while (!error && starts_with((const char *)stream.next_in, GZIP_MAGIC)) {
        error = inflate_member(&stream, &plain);
        inflateReset(&stream);
    }
    if (!error)
        text_add_bytes(&plain, (const char *)stream.next_in, stream.avail_in);
    inflateEnd(&stream);
    text_free(contents);
    *contents = plain;
    return error;
}

/* It is what `ssh host stackdump … > file` leaves in Windows PowerShell. */
static struct error *from_utf16(struct text *contents)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return error_new(ERROR_FAILED, "is in UTF-16, which this system cannot convert");
    struct text converted = {0};
    size_t in_left = contents->length, room = in_left / 2 * 3;
    char *in = contents->bytes, *out = text_reserve(&converted, room);
    bool whole = iconv(converter, &in, &in_left, &out, &room) != (size_t)-1;
    iconv_close(converter);
    set_length(&converted, out - converted.bytes);
    text_free(contents);
    *contents = converted;
    return whole ? NULL : error_new(ERROR_FAILED, "is cut off or damaged: it is not valid UTF-16");
}

static struct error *refuse_other_packing(struct text *contents)
{
    static const struct {
        const char *magic, *name, *command;
    } packings[] = {
        {"\3757zXZ", "xz", "xz -dc"},
        {"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"},
        {"BZh", "bzip2", "bzip2 -dc"},
        {"PK\3\4", "zip", "unzip -p"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(packings); i++) {
        if (!starts_with(text_string(contents), packings[i].magic))
            continue;
        text_truncate(contents, 0);
        return error_new(ERROR_FAILED, "is packed with %s; use %s FILE | stackdump show -",
                         packings[i].name, packings[i].command);
    }
    return NULL;
}

struct error *decode_stored(struct text *contents)
{
    struct error *error = starts_with(text_string(contents), GZIP_MAGIC) ? gunzip(contents) : NULL;
    if (error)
        return error;
    const char *start = text_string(contents);
    if (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff"))
        return from_utf16(contents);
    return refuse_other_packing(contents);
}
