/* Standard error and the exit status. */
#pragma once

#include "base/error.h"
#include "report/report.h"

enum exit_status {
    EXIT_COMPLETE = 0,
    EXIT_INCOMPLETE = 1,
    EXIT_NO_REPORT = 2,
    EXIT_HANG_FOUND = 3,
    EXIT_USAGE = 64,
};

/* Replaces "stackdump" at the start of messages. The name is borrowed. */
void messages_set_program(const char *name);
/* One line, after "stackdump: ", with anything from the target made inert. */
void print_message(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints and frees the error, and returns its exit status. */
int fail(struct error *error);
/* From now on, running out of memory prints one line and exits with this status. */
void exit_when_out_of_memory(int status);
/* Says why the report is incomplete, if it is. */
void print_gaps(const struct report *report);
/* Replaces the progress line, or clears it given NULL. Shown only on a terminal. */
void show_progress(const char *line);
