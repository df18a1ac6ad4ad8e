/* A growing string, and tests on strings. All zeros is an empty text. */
#pragma once

#include "base/macros.h"

#include <stdarg.h>
#include <string.h>

struct text {
    char *bytes; /* NUL-terminated; NULL until something is added */
    size_t length;
    size_t capacity;
};

#define AUTO_TEXT __attribute__((cleanup(text_free), unused))

/* Makes room for `more` bytes and a NUL, and returns where they go. */
char *text_reserve(struct text *text, size_t more);
void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_add(struct text *text, const char *string);
void text_add_char(struct text *text, char character);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(struct text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* With thousands separators: 1,000. */
void text_add_count(struct text *text, uint64_t count);
/* In the unit that suits it: 0.05 ms, 1.5 s, 12 min. */
void text_add_duration(struct text *text, int64_t nanoseconds);
/* From units of 1, 2 or 4 bytes: Latin-1, UCS-2 or UCS-4. A surrogate becomes U+FFFD. */
void text_add_code_points(struct text *text, const void *units, size_t count, size_t width);
/* The same, except that a pair of surrogates is one character. */
void text_add_utf16(struct text *text, const uint16_t *units, size_t count);
void text_truncate(struct text *text, size_t length);
/* Never NULL. Lasts until the text changes. */
const char *text_string(const struct text *text) __attribute__((returns_nonnull));
/* Hands the string to the caller, who frees it, and leaves the text empty. */
char *text_take(struct text *text);
void text_free(struct text *text);

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

/* Either may be NULL, which equals only NULL. */
static inline bool same_string(const char *left, const char *right)
{
    return left == right || (left && right && *left == *right && strcmp(left, right) == 0);
}

/* Whether string, which may be NULL, is in a list that ends with NULL. */
bool string_in(const char *string, const char *const *list);
/* The same for shell patterns. The list may be NULL too. */
bool string_matches(const char *string, const char *const *patterns);
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The decimal number that follows `key` in a text, or 0. */
uint64_t number_after(const char *text, const char *key);
