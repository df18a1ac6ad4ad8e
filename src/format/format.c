#include "format/format.h"

const struct format formats[] = {
    {"text", format_text},
    {"json", format_json, .shows_counters = true},
    {NULL},
};

const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++)
        if (same_string(format->name, name))
            return format;
    return NULL;
}
