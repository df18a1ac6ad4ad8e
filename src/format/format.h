/* Output formats. Each appends a whole report to a text, and none can fail. */
#pragma once

#include "format/format_options.h"

struct format {
    const char *name;
    void (*write)(struct text *out, const struct report *report,
                  const struct format_options *options);
    bool shows_counters; /* so they are worth reading */
    bool only_stacks;    /* other programs parse it, so it has no place for findings or warnings */
};

/* Ends with a NULL name. The first is the default. */
extern const struct format formats[];

/* NULL if there is none. */
const struct format *format_named(const char *name);

void format_text(struct text *out, const struct report *report,
                 const struct format_options *options);
void format_json(struct text *out, const struct report *report,
                 const struct format_options *options);
