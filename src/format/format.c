#include "format/format.h"

#include "format/views/views.h"

const struct format formats[] = {
    {"text", format_text},
    {"json", format_json, .shows_counters = true},
    {"tree", format_tree},
    {"folded", format_folded, .only_stacks = true},
    {"html", format_html},
    {"eu-stack", format_eu_stack, .only_stacks = true},
    {"gdb", format_gdb, .only_stacks = true},
    {NULL},
};

const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++)
        if (same_string(format->name, name))
            return format;
    return NULL;
}
