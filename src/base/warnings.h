/* What went wrong without stopping the report. All zeros is an empty list. */
#pragma once

#include "base/vector.h"

enum warning_effect {
    WARNING_NOTE,       /* the report is still complete, though names may be missing */
    WARNING_INCOMPLETE, /* a task or a part of a stack is missing: exit status 1 */
};

struct warning {
    char *code; /* for scripts, in snake_case */
    char *message;
    enum warning_effect effect;
};

struct warnings {
    VECTOR(struct warning) list;
};

/* Repeats are dropped, and one code has a bounded number of messages. */
void warnings_add(struct warnings *warnings, enum warning_effect effect, const char *code,
                  const char *format, ...) PRINTF_LIKE(4, 5);
void warnings_add_all(struct warnings *warnings, const struct warnings *more);
bool warnings_incomplete(const struct warnings *warnings);
void warnings_free(struct warnings *warnings);
