/* Loading the file that --plugin names. */
#pragma once

#include "base/error.h"
#include "base/guard.h"

struct stackdump_plugin;

/* Refuses a bad file before a process is stopped. A good one stays loaded, even if it changes. */
MUST_CHECK struct error *plugin_file_check(const char *path);
MUST_CHECK struct error *plugin_file_load(const char *path, const struct stackdump_plugin **plugin);
/* What is to blame while its code runs. */
struct guard_subject plugin_file_subject(const char *path);
