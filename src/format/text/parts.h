/* The pieces of the text report, for the formats that look like it. */
#pragma once

#include "base/escape.h"
#include "format/format.h"

#define TEXT_COLUMNS 100

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_FUNCTION, STYLE_PLACE, STYLE_FAINT, STYLE_ALERT };

struct printer {
    struct text *out;
    bool color;
    bool all_frames;
};

/* Prints any string, or nothing for NULL, inertly and in a style. Returns the columns it took. */
size_t print_styled(struct printer *printer, enum style style, const char *string);
/* The same, broken at spaces to fit, with later lines indented. It starts at `column`. */
void print_wrapped(struct printer *printer, enum style style, const char *string, size_t column,
                   size_t indent);
/* A stack's numbered frames, and why it ends early if it does. */
void print_stack(struct printer *printer, const struct report_process *process,
                 const struct report_stack *stack, struct arguments args, size_t indent);
/* The report's findings, each followed by an empty line. */
void print_findings(struct printer *printer, const struct report *report);
/* One line or more for each warning. */
/* Whether it says that a whole language is missing, which is read before the stacks. */
bool warning_leads(const struct warning *warning);
/* Those that lead, or the others. */
void print_warnings(struct printer *printer, const struct warnings *warnings, bool leading);
void print_spaces(struct printer *printer, size_t count);
/* Indented, wrapped and ended. */
void print_line(struct printer *printer, enum style style, const char *string, size_t indent);
/* Its arguments or its title, after a $. */
void print_command(struct printer *printer, const struct report_process *process, size_t indent);
void print_trigger(struct printer *printer, const struct report *report);
