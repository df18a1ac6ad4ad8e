/* Standard error and the exit status. */
#pragma once

#include "base/error.h"

enum exit_status {
    EXIT_COMPLETE = 0,
    EXIT_INCOMPLETE = 1,
    EXIT_NO_REPORT = 2,
    EXIT_HANG_FOUND = 3,
    EXIT_USAGE = 64,
};

/* One line, after "stackdump: ", with anything from the target made inert. */
void print_message(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints and frees the error, and returns its exit status. */
int fail(struct error *error);
/* Replaces the progress line, or clears it given NULL. Shown only on a terminal. */
void show_progress(const char *line);
