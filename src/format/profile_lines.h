/* A profile in words, for the text report and the page. Nothing is escaped. */
#pragma once

#include "report/report.h"

struct profile_line {
    unsigned depth;
    const char *share; /* "40%", or "" */
    const char *words;
};

struct profile_lines {
    VECTOR(struct profile_line) list;
    struct arena arena;
};

/* Appends, if the process has a profile: a heading, the stalls, and the places of each class. */
void describe_profile(struct profile_lines *lines, const struct report_process *process,
                      bool with_name);
void profile_lines_free(struct profile_lines *lines);
