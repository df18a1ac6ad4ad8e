/* Where a process's control groups are in our file system. */
#pragma once

#include "base/text.h"

struct cgroup_place {
    char directory[PATH_MAX];
    size_t mount_length; /* the ancestors that we can see are no shorter than this */
};

/*
 * `membership` is the text of /proc/PID/cgroup. `controller` names a version 1 hierarchy, or is
 * NULL for the unified one. False if the process is in none, or that is not mounted here.
 */
bool cgroup_find(const char *membership, const char *controller, struct cgroup_place *place);
/* Moves to the parent. False at the top. */
bool cgroup_ascend(struct cgroup_place *place);
/* One of its short files, NUL-terminated. */
bool cgroup_read(const struct cgroup_place *place, const char *name, char *buffer, size_t size);
