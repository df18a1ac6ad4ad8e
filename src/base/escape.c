#include "base/escape.h"

/* The length of the well-formed UTF-8 character at string, with its value; 0 if there is none. */
static size_t utf8_decode(const char *string, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)string;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;

    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

/* Characters that move the cursor, start an escape sequence, or reorder what is displayed. */
static bool acts_on_terminal(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f) || code_point == 0x61c ||
           code_point == 0x200e || code_point == 0x200f ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

/* Copies the run of printable ASCII that needs no escape anywhere, and returns its length. */
static size_t add_plain_run(struct text *text, const char *string)
{
    size_t length = 0;
    while (string[length] >= ' ' && string[length] <= '~' && string[length] != '"' &&
           string[length] != '\\')
        length++;
    text_add_bytes(text, string, length);
    return length;
}

size_t text_add_inert(struct text *text, const char *string)
{
    size_t characters = 0;
    for (;;) {
        size_t length = add_plain_run(text, string);
        characters += length;
        string += length;
        if (!*string)
            return characters;

        uint32_t code_point;
        length = utf8_decode(string, &code_point);
        if (length && !acts_on_terminal(code_point)) {
            text_add_bytes(text, string, length);
            characters++;
        } else {
            text_printf(text, length > 1 ? "\\u%04x" : "\\x%02x", code_point);
            characters += length > 1 ? 6 : 4;
        }
        string += MAX(length, 1);
    }
}

void text_add_json(struct text *text, const char *string)
{
    if (!string) {
        text_add(text, "null");
        return;
    }
    text_add_char(text, '"');
    while (*(string += add_plain_run(text, string))) {
        uint32_t code_point;
        size_t length = utf8_decode(string, &code_point);
        if (!length)
            text_printf(text, "\\\\x%02x", code_point);
        else if (code_point == '"' || code_point == '\\')
            text_printf(text, "\\%c", *string);
        else if (acts_on_terminal(code_point))
            text_printf(text, "\\u%04x", code_point);
        else
            text_add_bytes(text, string, length);
        string += MAX(length, 1);
    }
    text_add_char(text, '"');
}

size_t printed_width(const char *string)
{
    size_t length = 0;
    while (string[length] >= ' ' && string[length] <= '~')
        length++;
    if (!string[length])
        return length;
    AUTO_TEXT struct text inert = {0};
    return text_add_inert(&inert, string);
}
