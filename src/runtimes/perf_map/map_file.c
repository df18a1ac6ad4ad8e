#include "runtimes/perf_map/map_file.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAX_MAP_SIZE GIB
/* Both a file's time and a process's start are counted in ticks. */
#define CLOCK_SLACK (30 * MILLISECOND)

static struct error *check_owner(const struct target *target, const struct stat *status)
{
    if (status->st_uid == target->identity.uid)
        return NULL;
    return error_new(ERROR_FAILED, "it belongs to user %u, and the process to user %u",
                     status->st_uid, target->identity.uid);
}

static struct error *check_file(const struct target *target, const char *path, int fd)
{
    struct stat file, link;
    if (fstat(fd, &file) != 0)
        return error_os(errno, "examine it");
    /* Another user's symbolic link could lead to the map of another process of this user. */
    if (fstatat(target->root_dir, path + 1, &link, AT_SYMLINK_NOFOLLOW) != 0)
        link = file;
    struct error *error = check_owner(target, &file) ?: check_owner(target, &link);
    if (error)
        return error;
    int64_t seconds = MAX(0, MIN(file.st_mtim.tv_sec, INT64_MAX / SECOND - 1));
    int64_t written = seconds * SECOND + file.st_mtim.tv_nsec;
    if (written < target->identity.start_time - CLOCK_SLACK)
        return error_new(ERROR_FAILED, "it was written before the process started");
    if ((uint64_t)file.st_size > MAX_MAP_SIZE)
        return error_new(ERROR_FAILED, "it is larger than 1 GB");
    return NULL;
}

bool map_file_read(const struct target *target, struct text *contents, struct warnings *warnings)
{
    if (target->root_dir < 0)
        return false;
    char path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", target->identity.inner_pid);
    AUTO_CLOSE int fd = file_open_in_root(target->root_dir, path);
    if (fd < 0 && errno == ENOENT)
        return false;

    AUTO_ERROR struct error *error = fd >= 0 ? check_file(target, path, fd) : NULL;
    if (fd >= 0 && !error && file_read_fd(fd, MAX_MAP_SIZE, contents))
        return true;
    warnings_add(warnings, WARNING_NOTE, "perf_map_refused", "%s is not used: %s", path,
                 error ? error->message : file_strerror(errno));
    return false;
}
