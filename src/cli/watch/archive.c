#include "cli/watch/archive.h"

#include "base/clock.h"
#include "cli/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#define PREFIX "stackdump-"

static bool is_own_file(const struct archive *archive, const char *name)
{
    AUTO_FREE(char) pattern = xasprintf(PREFIX "????????T??????.??????Z%s", archive->suffix);
    struct stat status;
    return fnmatch(pattern, name, 0) == 0 &&
           fstatat(archive->directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

static void find_own_files(struct archive *archive)
{
    struct dirent **entries = NULL;
    int count = scandirat(archive->directory, ".", &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        if (is_own_file(archive, entries[i]->d_name))
            vector_push(&archive->names, xstrdup(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
}

struct error *archive_open(struct archive *archive, pid_t pid, uint32_t tag)
{
    archive->suffix = xasprintf("-%d-%08x.json", pid, tag);
    bool exists = mkdir(archive->path, 0700) == 0 || errno == EEXIST;
    archive->directory = exists ? open(archive->path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (archive->directory < 0 || faccessat(archive->directory, ".", W_OK, AT_EACCESS) < 0)
        return error_new(ERROR_FAILED, "cannot write to the directory %s: %s; %s", archive->path,
                         strerror(errno),
                         errno == ENOENT ? "create its parent first" : "choose another");
    if (archive->keep)
        find_own_files(archive);
    return NULL;
}

static void delete_down_to(struct archive *archive, size_t count)
{
    if (archive->names.count <= count)
        return;
    size_t excess = archive->names.count - count;
    char **names = archive->names.items;
    for (size_t i = 0; i < excess; i++) {
        unlinkat(archive->directory, names[i], 0);
        free(names[i]);
    }
    memmove(names, names + excess, count * sizeof(*names));
    archive->names.count = count;
}

/* Names keep their order even if the clock is set back. */
static char *next_name(struct archive *archive)
{
    archive->latest = MAX(clock_read(CLOCK_REALTIME), archive->latest + MICROSECOND);
    struct timespec time = to_timespec(archive->latest);
    struct tm fields;
    char seconds[32];
    strftime(seconds, sizeof(seconds), "%Y%m%dT%H%M%S", gmtime_r(&time.tv_sec, &fields));
    return xasprintf(PREFIX "%s.%06dZ%s", seconds, (int)(time.tv_nsec / MICROSECOND),
                     archive->suffix);
}

struct error *archive_add(struct archive *archive, const struct text *report)
{
    AUTO_FREE(char) name = next_name(archive);
    struct error *error = output_to_new_file(archive->directory, name, archive->path, report);
    // On a full disk, the file that was due to go goes first, unless it is the only one.
    if (error && (error->os_code == ENOSPC || error->os_code == EDQUOT) && archive->keep > 1 &&
        archive->names.count >= archive->keep) {
        error_free(error);
        delete_down_to(archive, archive->keep - 1);
        error = output_to_new_file(archive->directory, name, archive->path, report);
    }
    snprintf(archive->newest, sizeof(archive->newest), "%s", name);
    if (!error && archive->keep) {
        vector_push(&archive->names, xstrdup(name));
        delete_down_to(archive, archive->keep);
    }
    return error;
}

void archive_close(struct archive *archive)
{
    if (archive->suffix && archive->directory >= 0)
        close(archive->directory);
    free(archive->suffix);
    VECTOR_EACH (name, &archive->names)
        free(*name);
    vector_free(&archive->names);
}
