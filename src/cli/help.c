#include "cli/help.h"

#define HELP_INDENT 30
#define HELP_COLUMNS 80

static void add_wrapped(struct text *out, const char *words, size_t column)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (column + 1 + length > HELP_COLUMNS) {
            text_add_char(out, '\n');
            column = 0;
        }
        size_t gap = column < HELP_INDENT ? HELP_INDENT - column : 1;
        text_printf(out, "%*s%.*s", (int)gap, "", (int)length, words);
        column += gap + length;
        words += length + strspn(words + length, " ");
    }
    text_add_char(out, '\n');
}

static void add_option(struct text *out, const struct option_spec *spec)
{
    size_t start = out->length;
    if (spec->letter)
        text_printf(out, "  -%c, --%s", spec->letter, spec->name);
    else
        text_printf(out, "      --%s", spec->name);
    if (spec->argument)
        text_printf(out, " %s", spec->argument);
    add_wrapped(out, spec->help, out->length - start);
}

void help_write(struct text *out, const struct command_line *line)
{
    text_add(out, line->usage);
    if (!ends_with(line->usage, "\n"))
        text_add_char(out, '\n');
    for (const struct option_group *group = line->groups; group < line->groups + line->group_count;
         group++) {
        if (group->title)
            text_printf(out, "\n%s:\n", group->title);
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if (group_offers(group, spec))
                add_option(out, spec);
    }
    text_add_char(out, '\n');
    add_option(out, &(struct option_spec){"help", 'h', NULL, "print this help"});
    add_option(out, &(struct option_spec){"version", 'V', NULL, "print the version"});
    if (line->epilogue)
        text_printf(out, "\n%s", line->epilogue);
}
