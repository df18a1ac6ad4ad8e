#include "report/short_name.h"

#include "base/escape.h"

#include <ctype.h>

#define DEEPEST_KEPT 2

static bool follows_operator(const char *name, size_t at)
{
    size_t length = strlen("operator");
    while (at && strchr("<>-=", name[at - 1]))
        at--;
    return at >= length && strncmp(name + at - length, "operator", length) == 0;
}

/* An argument list follows a name. <T as Trait>::f and (*T).f start otherwise. */
static bool opens_arguments(const char *name, size_t at)
{
    if (!at || (name[at] != '<' && name[at] != '('))
        return false;
    if (follows_operator(name, at))
        return name[at] == '(';
    return isalnum((unsigned char)name[at - 1]) || strchr("_>)", name[at - 1]);
}

/* The index of the bracket that closes the one at `open`, or 0. */
static size_t find_closing(const char *name, size_t open)
{
    char closing = name[open] == '<' ? '>' : ')';
    size_t depth = 0;
    for (size_t at = open; name[at]; at++) {
        if (name[at] == name[open])
            depth++;
        else if (name[at] == closing && name[at - 1] != '-' && --depth == 0)
            return at;
    }
    return 0;
}

/* Copies the name with the lists inside `kept` levels of lists emptied. */
static void elide(struct text *out, const char *name, size_t kept)
{
    size_t ends[DEEPEST_KEPT], depth = 0;
    for (size_t at = 0; name[at]; at++) {
        text_add_char(out, name[at]);
        if (depth && at >= ends[depth - 1])
            depth--;
        if (!opens_arguments(name, at))
            continue;
        size_t end = find_closing(name, at);
        if (!end) {
            text_add(out, name + at + 1);
            return;
        }
        if (depth < kept) {
            ends[depth++] = end;
        } else if (end > at + 2) {
            text_add(out, "…");
            at = end - 1;
        }
    }
}

void shorten_name(struct text *name, size_t columns)
{
    for (size_t kept = DEEPEST_KEPT + 1; kept-- && printed_width(text_string(name)) > columns;) {
        AUTO_FREE(char) longer = text_take(name);
        elide(name, longer, kept);
    }
}
