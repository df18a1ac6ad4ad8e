/* A function that can fail returns NULL, or an error that the caller owns. Only src/cli prints. */
#pragma once

#include "base/macros.h"

enum error_kind {
    ERROR_FAILED, /* no report */
    ERROR_USAGE,  /* the command line makes no sense */
    ERROR_GONE,   /* the process does not exist, or no longer */
};

struct error {
    enum error_kind kind;
    int os_code;   /* errno, or 0 */
    char *message; /* one line: the cause, then the remedy. May hold text from the target. */
};

#define AUTO_ERROR __attribute__((cleanup(cleanup_error), unused))

MUST_CHECK struct error *error_new(enum error_kind kind, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* "cannot <what the format says>: <strerror>". */
MUST_CHECK struct error *error_os(int os_code, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* Accepts NULL. */
void error_free(struct error *error);

static inline void cleanup_error(struct error **error)
{
    error_free(*error);
}
