/* The directory that gets one file for each dump: stackdump-TIME-PID-TAG.json. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

struct archive {
    const char *path;
    size_t keep; /* or 0 for all */

    int directory;
    char *suffix;              /* of this process's files */
    VECTOR(char *) names;      /* with `keep`: those files, oldest first */
    char newest[NAME_MAX + 1]; /* the file that was added last */
    int64_t latest;
};

/*
 * `path` and `keep` are set, and the rest is zeros. Creates the directory if need be. The files
 * that an earlier watch of the same process left count towards `keep`; no others are ever deleted.
 * `tag` tells the process from others with its PID. Call archive_close either way.
 */
MUST_CHECK struct error *archive_open(struct archive *archive, pid_t pid, uint32_t tag);
MUST_CHECK struct error *archive_add(struct archive *archive, const struct text *report);
void archive_close(struct archive *archive);
