/* A file that a program touches, rewrites or replaces for as long as it is well. */
#pragma once

#include "base/macros.h"

#include <sys/stat.h>

struct heartbeat {
    const char *path;
    int64_t stale_after;

    struct stat seen;
    int64_t last_beat; /* on the monotonic clock */
    bool stalled;
};

/*
 * The first two fields are set. A stall that began before now counts from its beginning, but not
 * from before process_start, a time on the real-time clock. A missing file counts from now.
 */
void heartbeat_start(struct heartbeat *heartbeat, int64_t process_start);
/* Looks at the file. True once for each stall. */
bool heartbeat_has_stalled(struct heartbeat *heartbeat);
/* When to look again. */
int64_t heartbeat_next_look(const struct heartbeat *heartbeat);
