#include "base/text.h"

#include "base/clock.h"
#include "base/vector.h"

#include <fnmatch.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>

char *text_reserve(struct text *text, size_t more)
{
    text->bytes = vector_grow(text->bytes, &text->capacity, text->length + more + 1, 1);
    return text->bytes + text->length;
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
    char *end = text_reserve(text, length);
    if (length)
        memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_add_char(struct text *text, char character)
{
    text_add_bytes(text, &character, 1);
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    for (size_t room = 128;;) {
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(text_reserve(text, room), room + 1, format, copy);
        va_end(copy);
        if (length <= 0 || (size_t)length <= room) {
            text->length += (size_t)MAX(length, 0);
            text->bytes[text->length] = '\0';
            return;
        }
        room = (size_t)length;
    }
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_add_count(struct text *text, uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            text_add_char(text, ',');
        text_add_char(text, digits[i]);
    }
}

void text_add_duration(struct text *text, int64_t nanoseconds)
{
    double seconds = (double)nanoseconds / SECOND;
    if (seconds < 0.001)
        text_printf(text, "%.2g ms", seconds * 1000);
    else if (seconds < 0.9995)
        text_printf(text, "%.3g ms", seconds * 1000);
    else if (seconds < 120)
        text_printf(text, "%.3g s", seconds);
    else if (seconds < 7200)
        text_printf(text, "%.3g min", seconds / 60);
    else
        text_printf(text, "%.1f h", seconds / 3600);
}

void text_add_code_points(struct text *text, const void *units, size_t count, size_t width)
{
    AUTO_FREE(uint32_t) points = xcalloc(count + 1, sizeof(*points));
    for (size_t i = 0; i < count; i++) {
        memcpy(&points[i], (const char *)units + i * width, width);
        if (points[i] - 0xd800 < 0x800 || points[i] > 0x10ffff)
            points[i] = 0xfffd;
    }
    size_t left = count * sizeof(*points), room = left;
    char *in = (char *)points, *out = text_reserve(text, room);
    iconv_t converter = iconv_open("UTF-8", "WCHAR_T");
    iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    *out = '\0';
    text->length = (size_t)(out - text->bytes);
}

void text_add_utf16(struct text *text, const uint16_t *units, size_t count)
{
    AUTO_FREE(uint32_t) points = xcalloc(count + 1, sizeof(*points));
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_pair = i + 1 < count && units[i] >> 10 == 0x36 && units[i + 1] >> 10 == 0x37;
        points[length++] =
            is_pair ? 0x10000U + ((units[i] & 0x3ffU) << 10) + (units[i + 1] & 0x3ffU) : units[i];
        i += is_pair;
    }
    text_add_code_points(text, points, length, sizeof(*points));
}

void text_truncate(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

const char *text_string(const struct text *text)
{
    return text->length ? text->bytes : "";
}

char *text_take(struct text *text)
{
    *text_reserve(text, 0) = '\0';
    char *string = text->bytes;
    *text = (struct text){0};
    return string;
}

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

bool string_in(const char *string, const char *const *list)
{
    for (; string && *list; list++)
        if (strcmp(string, *list) == 0)
            return true;
    return false;
}

bool string_matches(const char *string, const char *const *patterns)
{
    for (; string && patterns && *patterns; patterns++)
        if ((**patterns == *string || strchr("*?[\\", **patterns)) &&
            fnmatch(*patterns, string, 0) == 0)
            return true;
    return false;
}

uint64_t number_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}
