#include "format/text/parts.h"

#include "base/escape.h"
#include "report/describe.h"

#define MAX_COMMAND_BYTES (64 * KIB)
#define ELLIPSIS " … "

static const char *const style_codes[] = {
    [STYLE_HEADING] = "\033[1m", [STYLE_FUNCTION] = "\033[33m", [STYLE_PLACE] = "\033[32m",
    [STYLE_FAINT] = "\033[2m",   [STYLE_ALERT] = "\033[1;31m",
};

size_t print_styled(struct printer *printer, enum style style, const char *string)
{
    if (!string)
        return 0;
    bool colored = printer->color && style != STYLE_PLAIN && *string;
    if (colored)
        text_add(printer->out, style_codes[style]);
    size_t columns = text_add_inert(printer->out, string);
    if (colored)
        text_add(printer->out, "\033[0m");
    return columns;
}

void print_spaces(struct printer *printer, size_t count)
{
    char *end = memset(text_reserve(printer->out, count), ' ', count);
    end[count] = '\0';
    printer->out->length += count;
}

/* How many bytes of string go on a line with that much room: whole words, and at least one. */
static size_t fitting_length(char *string, size_t room)
{
    size_t fitting = 0, width = 0;
    while (string[fitting]) {
        size_t end = fitting + 1 + strcspn(string + fitting + 1, " ");
        char after = string[end];
        string[end] = '\0';
        width += printed_width(string + fitting);
        string[end] = after;
        if (fitting && width > room)
            break;
        fitting = end;
    }
    return fitting;
}

void print_wrapped(struct printer *printer, enum style style, const char *string, size_t column,
                   size_t indent)
{
    AUTO_FREE(char) copy = xstrdup(string ? string : "");
    for (char *line = copy;; column = indent) {
        size_t length = fitting_length(line, TEXT_COLUMNS - MIN(column, TEXT_COLUMNS));
        bool last = !line[length];
        line[length] = '\0';
        print_styled(printer, style, line);
        if (last)
            return;
        line += length + 1;
        text_add_char(printer->out, '\n');
        print_spaces(printer, indent);
    }
}

void print_line(struct printer *printer, enum style style, const char *string, size_t indent)
{
    print_spaces(printer, indent);
    print_wrapped(printer, style, string, indent, indent + 4);
    text_add_char(printer->out, '\n');
}

void print_trigger(struct printer *printer, const struct report *report)
{
    if (!report->trigger || !report->merged)
        return;
    AUTO_FREE(char) line = xasprintf("Trigger: %s", report->trigger);
    print_line(printer, STYLE_PLAIN, line, 0);
}

bool warning_leads(const struct warning *warning)
{
    return string_matches(warning->code,
                          LIST("script_frames_unread", "*_unsupported", "*_unknown_layout",
                               "*_layout_unknown", "*_tasks_missing", "runtime_unreadable",
                               "fibers_not_searched", "fibers_cut_short", "fiber_search_failed",
                               "plugin_failed", "capstone_missing")) ||
           (warning->effect == WARNING_INCOMPLETE &&
            string_matches(warning->code, LIST("fiber*", "threads_missed")));
}

void print_warnings(struct printer *printer, const struct warnings *warnings, bool leading)
{
    VECTOR_EACH (warning, &warnings->list) {
        if (warning_leads(warning) != leading)
            continue;
        size_t column = warning->effect == WARNING_INCOMPLETE
                            ? print_styled(printer, STYLE_ALERT, "Warning: ")
                            : print_styled(printer, STYLE_HEADING, "Note: ");
        print_wrapped(printer, STYLE_PLAIN, warning->message, column, column);
        text_add_char(printer->out, '\n');
    }
}

/* Leaves out the middle, since an interpreter's options come before its script. */
static void shorten_to(struct text *line, size_t columns)
{
    if (printed_width(line->bytes) <= columns)
        return;
    AUTO_TEXT struct text whole = *line;
    *line = (struct text){0};
    for (size_t kept = MIN(whole.length, columns);
         !line->length || printed_width(line->bytes) > columns; kept--) {
        size_t head = kept / 2, tail = whole.length - (kept - head);
        while (head && (whole.bytes[head] & 0xc0) == 0x80)
            head--;
        while ((whole.bytes[tail] & 0xc0) == 0x80)
            tail++;
        text_truncate(line, 0);
        text_printf(line, "%.*s" ELLIPSIS "%s", (int)head, whole.bytes, whole.bytes + tail);
    }
}

/* Among several processes, the arguments tell one run of an interpreter from another. */
void print_command(struct printer *printer, const struct report_process *process, size_t indent)
{
    AUTO_TEXT struct text line = {0};
    text_add(&line, "$ ");
    describe_command(&line, process, MAX_COMMAND_BYTES);
    shorten_to(&line, TEXT_COLUMNS - indent);
    if (process->command.count)
        print_line(printer, STYLE_FAINT, line.bytes, indent);
}
