/* The formats besides text and JSON. */
#pragma once

#include "format/format_options.h"

void format_tree(struct text *out, const struct report *report,
                 const struct format_options *options);
void format_folded(struct text *out, const struct report *report,
                   const struct format_options *options);
void format_html(struct text *out, const struct report *report,
                 const struct format_options *options);
void format_eu_stack(struct text *out, const struct report *report,
                     const struct format_options *options);
void format_gdb(struct text *out, const struct report *report,
                const struct format_options *options);

/* eu-stack's options. All zeros is its default, except that the frames have no limit. */
struct eu_stack_options {
    bool is_core;
    bool one_thread;   /* -1: no PID line */
    bool activation;   /* -a */
    bool build_id;     /* -b */
    bool debug_name;   /* -d */
    bool inlines;      /* -i */
    bool module;       /* -m */
    bool quiet;        /* -q */
    bool raw;          /* -r */
    bool source;       /* -s */
    size_t max_frames; /* -n: the innermost ones; or 0 */
};

/* Adds to `cut`, which may be NULL, a warning for each task that reached max_frames. */
void write_eu_stack(struct text *out, const struct report *report,
                    const struct eu_stack_options *options, struct warnings *cut);
/* As gstack filters gdb's output: no empty lines, and no heading for a lone thread. */
void write_gstack(struct text *out, const struct report *report);
