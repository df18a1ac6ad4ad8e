#include "format/read/decode.h"

#include "base/unpack.h"

#include <iconv.h>

struct text_sink {
    struct unpack_sink sink;
    struct text text;
};

static struct error *add_to_text(struct unpack_sink *self, const void *bytes, size_t size)
{
    struct text *text = &CONTAINER_OF(self, struct text_sink, sink)->text;
    self->is_corrupt = text->length + size > MAX_STORED_BYTES;
    if (self->is_corrupt)
        return error_new(ERROR_FAILED, "is too large: it unpacks to more than 1 GiB; split it");
    text_add_bytes(text, bytes, size);
    return NULL;
}

static const uint8_t *tail_of_text(struct unpack_sink *self, size_t size)
{
    const struct text *text = &CONTAINER_OF(self, struct text_sink, sink)->text;
    return (const uint8_t *)text_string(text) + text->length - size;
}

static void set_length(struct text *text, size_t length)
{
    text->length = length;
    text->bytes[length] = '\0';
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

struct error *decode_stored(struct text *contents)
{
    struct text_sink plain = {{add_to_text, tail_of_text}};
    struct error *error = unpack((const uint8_t *)contents->bytes, contents->length, &plain.sink);
    text_free(contents);
    *contents = plain.text;
    if (plain.sink.is_corrupt)
        text_truncate(contents, 0);
    const char *start = text_string(contents);
    if (!error && (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff")))
        return from_utf16(contents);
    return error;
}
