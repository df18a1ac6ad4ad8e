/* Where the user lets us look for debug files, and for how long. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct debug_search {
    const char *paths; /* directories separated by colons, searched first; or NULL */
    bool debuginfod;
    int root_dir; /* the target's root where it is not ours, or -1 */
    int64_t deadline;
    /* Shows one line of progress, or clears it given NULL. May be NULL. */
    void (*progress)(const char *line);
};
