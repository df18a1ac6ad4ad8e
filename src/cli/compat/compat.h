/* Standing in for other tools, through a link that has their name. */
#pragma once

#include "cli/dump_settings.h"

/* If argv[0] names such a tool, acts as it and gives its exit status. */
bool compat_run(int argc, char **argv, int *status);

int command_eu_stack(int argc, char **argv);
int command_gstack(int argc, char **argv);

/* For those two: a line on standard error that starts with the link's name. */
void compat_message(const char *format, ...) PRINTF_LIKE(1, 2);
/* Dumps one process with the default settings. The caller frees the report either way. */
MUST_CHECK struct error *compat_dump(pid_t id, const char *debuginfo_path, struct report *report);
/* Prints why the report is incomplete, if it is. */
void compat_explain(const struct report *report);
