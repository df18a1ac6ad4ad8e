/* Debug files from the servers in DEBUGINFOD_URLS. */
#pragma once

#include "modules/debug_places.h"

/*
 * Gives the path of the file in the client's cache, for the caller to free, or NULL if no server
 * has it. Takes at most half of the time that is left. `name` is for the progress line.
 */
MUST_CHECK struct error *debuginfod_fetch(const struct debug_search *search, const char *build_id,
                                          const char *name, char **path);
