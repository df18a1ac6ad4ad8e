/* Loading the file that --plugin names. */
#pragma once

#include "base/error.h"

struct stackdump_plugin;

/*
 * Loads it for the rest of the run, so that a second call finds the same code even if the file has
 * changed. plugin may be NULL: call it that way to refuse a bad file before a process is stopped.
 */
MUST_CHECK struct error *plugin_file_load(const char *path, const struct stackdump_plugin **plugin);
