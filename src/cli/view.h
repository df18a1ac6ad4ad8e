/* The options of every command that prints a report, and the printing. */
#pragma once

#include "cli/options.h"
#include "format/format.h"
#include "report/check.h"
#include "report/filter.h"

enum color_choice { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER };

struct view {
    const struct format *format;
    const char *output; /* or NULL for default_fd */
    int default_fd;
    enum color_choice color;
    bool no_group;
    bool all_frames;
    bool has_format; /* it was asked for */
    bool check;
    struct check_rules rules;
    int64_t stuck_for; /* or 0 */
    int64_t patience;  /* for a FIFO to get a reader, or 0 for ever */
    bool redact;
    struct report_filter filter;
};

/* -f, -o, -n, --no-group, --tid, --match, --color… The settings are a struct view. */
extern const struct option_spec view_option_specs[];

/* The defaults, with output to standard output. */
void view_init(struct view *view);
void view_free(struct view *view);

/* Whether the options go together and the output can be written: to be asked before a dump. */
MUST_CHECK struct error *view_check_output(const struct view *view);
/* Fails if --tid names no thread of the report, and adds a warning if only some are absent. */
MUST_CHECK struct error *view_check_threads(const struct view *view, struct report *report);
/* Whether nothing that it shows or matches needs more of libc than its symbols. */
bool view_folds_libc(const struct view *view);
/* The exit status for a report that has not been filtered yet. */
int view_status(const struct view *view, const struct report *report);
/* Filters the report, which changes it, and appends it in the view's format. */
void view_render(const struct view *view, struct report *report, struct text *out);
MUST_CHECK struct error *view_write(const struct view *view, const struct text *out);
/* Says on standard error what is missing, if the format has no place for that. */
void view_print_gaps(const struct view *view, const struct report *report);
/* Renders and writes the report. Prints any error, and returns the exit status. */
int view_print(const struct view *view, struct report *report);
