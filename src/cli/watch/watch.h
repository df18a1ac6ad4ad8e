/* The loop of `stackdump watch`. */
#pragma once

#include "cli/dump_settings.h"
#include "cli/view.h"
#include "cli/watch/archive.h"
#include "cli/watch/heartbeat.h"

struct watch_settings {
    struct dump_settings dump;
    struct view view;
    int64_t interval;           /* or 0, for no schedule */
    size_t count;               /* or 0, for no limit */
    struct archive archive;     /* used if it has a path */
    struct heartbeat heartbeat; /* likewise */
};

/* Prints any error, and returns the exit status. */
int watch_run(struct watch_settings *settings);
