/* Standing in for other tools, through a link that has their name. */
#pragma once

#include "cli/dump_settings.h"

/* If argv[0] names such a tool, acts as it and gives its exit status. */
bool compat_run(int argc, char **argv, int *status);

int command_eu_stack(int argc, char **argv);
int command_gstack(int argc, char **argv);

/* Dumps one process with the default settings. The caller frees the report either way. */
MUST_CHECK struct error *compat_dump(pid_t id, const char *debuginfo_path, struct report *report);
