#include "cli/output.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAX_LINKS 40

/* Where a path leads, with its last component no longer a symbolic link. */
struct destination {
    enum { TO_FILE, TO_STREAM, TO_DESCRIPTOR } kind;
    int directory;
    char name[NAME_MAX + 1];
    struct stat status; /* of a stream */
    int fd;             /* one of ours, named through /dev/fd */
};

static const char *remedy_for(int os_code)
{
    switch (os_code) {
    case ENOSPC:
    case EDQUOT:
        return "free some space, or write elsewhere";
    case EFBIG:
        return "raise the limit on file size (ulimit -f)";
    case EPIPE:
        return "the reader ended before the report did";
    case ETIMEDOUT:
        return "it had no reader within --timeout; start one first";
    case EBADF:
        return "open it for writing, or name a file with -o";
    case ENOENT:
        return "create its directory first";
    case EISDIR:
        return "name a file in it";
    default:
        return "write elsewhere";
    }
}

static struct error *cannot_write(int os_code, const char *where)
{
    struct error *error = error_new(ERROR_FAILED, "cannot write to %s: %s; %s", where,
                                    strerror(os_code), remedy_for(os_code));
    error->os_code = os_code;
    return error;
}

/* Also waits on a descriptor that another process has made non-blocking. */
static bool write_patiently(int fd, const struct text *contents, int64_t patience)
{
    for (size_t done = 0; done < contents->length;) {
        ssize_t wrote = write(fd, contents->bytes + done, contents->length - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno != EAGAIN && errno != EINTR)
            return false;
        else if (!poll(&(struct pollfd){fd, POLLOUT, 0}, 1,
                       patience ? (int)MIN(patience / MILLISECOND, INT32_MAX) : -1)) {
            errno = ETIMEDOUT;
            return false;
        }
    }
    return true;
}

static const char *descriptor_name(int fd)
{
    return fd == STDOUT_FILENO   ? "standard output"
           : fd == STDERR_FILENO ? "standard error"
                                 : "the descriptor";
}

struct error *output_check_fd(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return cannot_write(EBADF, descriptor_name(fd));
    return NULL;
}

struct error *output_to_fd(int fd, const struct text *contents)
{
    return write_patiently(fd, contents, 0) ? NULL : cannot_write(errno, descriptor_name(fd));
}

/* Moves the destination along a path, which is relative to where it stands. */
static bool step_to(struct destination *to, const char *path)
{
    const char *name = path_basename(path);
    AUTO_FREE(char) parent = xasprintf("%.*s.", (int)(name - path), path);
    AUTO_CLOSE int previous = to->directory;
    to->directory = openat(previous, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (to->directory < 0)
        return false;
    errno = ENAMETOOLONG;
    return snprintf(to->name, sizeof(to->name), "%s", *name ? name : ".") < (int)sizeof(to->name);
}

static bool same_file(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

/*
 * Another user's link could aim root's write at any file, and their FIFO in /tmp would hand them
 * the report.
 */
static bool is_planted(const struct stat *entry, const struct stat *directory)
{
    if (entry->st_uid == geteuid() || entry->st_uid == 0)
        return false;
    return S_ISLNK(entry->st_mode) || (S_ISFIFO(entry->st_mode) && directory->st_mode & S_IWOTH);
}

static bool follow_link(struct destination *to, int link)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target) - 1);
    target[MAX(length, 0)] = '\0';
    return length >= 0 && step_to(to, target);
}

/* The caller closes to->directory, whatever the result. */
static struct error *resolve(const char *path, struct destination *to)
{
    *to = (struct destination){.kind = TO_FILE, .directory = AT_FDCWD};
    if (!step_to(to, path))
        return cannot_write(errno, path);
    for (int links = 0; links < MAX_LINKS; links++) {
        struct stat directory, own_descriptors;
        if (fstat(to->directory, &directory) < 0)
            return cannot_write(errno, path);
        AUTO_CLOSE int entry = openat(to->directory, to->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (entry < 0 || fstat(entry, &to->status) < 0)
            return errno == ENOENT ? NULL : cannot_write(errno, path);
        if (S_ISDIR(to->status.st_mode))
            return cannot_write(EISDIR, path);
        // Opening /dev/stdout anew would lose the offset of a file, and fail on a socket.
        if (stat("/proc/self/fd", &own_descriptors) == 0 &&
            same_file(&directory, &own_descriptors)) {
            to->kind = TO_DESCRIPTOR;
            to->fd = (int)strtol(to->name, NULL, 10);
            return NULL;
        }
        if (is_planted(&to->status, &directory))
            return error_new(ERROR_FAILED,
                             "will not write to %s: it is another user's %s; choose another name",
                             path, S_ISLNK(to->status.st_mode) ? "symbolic link" : "FIFO");
        if (!S_ISLNK(to->status.st_mode)) {
            to->kind = S_ISREG(to->status.st_mode) ? TO_FILE : TO_STREAM;
            return NULL;
        }
        if (!follow_link(to, entry))
            return cannot_write(errno, path);
    }
    return cannot_write(ELOOP, path);
}

struct error *output_check_path(const char *path)
{
    struct destination to;
    struct error *error = resolve(path, &to);
    AUTO_CLOSE int directory = to.directory;
    if (error)
        return error;
    if (to.kind == TO_DESCRIPTOR)
        return output_check_fd(to.fd);
    // Nothing is opened: the reader of a FIFO would take the close for the end.
    if (faccessat(directory, to.kind == TO_STREAM ? to.name : ".", W_OK, AT_EACCESS) < 0)
        return cannot_write(errno, path);
    return NULL;
}

static int open_stream(const struct destination *to, int64_t patience)
{
    for (int64_t deadline = patience ? clock_now() + patience : NO_DEADLINE;;
         clock_sleep(10 * MILLISECOND)) {
        int fd = openat(to->directory, to->name,
                        O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
        if (fd >= 0 || errno != ENXIO || !S_ISFIFO(to->status.st_mode))
            return fd;
        errno = ETIMEDOUT;
        if (deadline_passed(deadline))
            return -1;
    }
}

static struct error *write_stream(const struct destination *to, const char *path,
                                  const struct text *contents, int64_t patience)
{
    AUTO_CLOSE int fd = open_stream(to, patience);
    struct stat opened;
    if (fd < 0 || fstat(fd, &opened) < 0)
        return cannot_write(errno, path);
    if (!same_file(&opened, &to->status))
        return error_new(ERROR_FAILED, "%s was replaced as it was opened; choose another name",
                         path);
    return write_patiently(fd, contents, patience) ? NULL : cannot_write(errno, path);
}

/* NFS reports a full disk only when a descriptor is closed. */
static bool fill_file(int fd, const struct text *contents)
{
    return write_patiently(fd, contents, 0) && close(dup(fd)) == 0;
}

/* The file gets its name once it is whole, where the file system allows, so a kill leaves none. */
static bool create_whole(int directory, const char *name, const struct text *contents)
{
    AUTO_CLOSE int unnamed = openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (unnamed >= 0) {
        AUTO_FREE(char) handle = xasprintf("/proc/self/fd/%d", unnamed);
        if (!fill_file(unnamed, contents))
            return false;
        if (linkat(AT_FDCWD, handle, directory, name, AT_SYMLINK_FOLLOW) == 0)
            return true;
    }
    AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 && fill_file(fd, contents);
}

/* There is no fsync: a stalled disk is a common reason to be asking for a report. */
struct error *output_to_new_file(int directory, const char *name, const char *shown_as,
                                 const struct text *contents)
{
    AUTO_FREE(char) draft = xasprintf(".stackdump-%d-%llx", getpid(), (long long)clock_now());
    if (create_whole(directory, draft, contents) &&
        renameat(directory, draft, directory, name) == 0)
        return NULL;
    int os_code = errno;
    if (os_code != EEXIST)
        unlinkat(directory, draft, 0);
    return cannot_write(os_code, shown_as);
}

struct error *output_to_path(const char *path, const struct text *contents, int64_t patience)
{
    struct destination to;
    struct error *error = resolve(path, &to);
    AUTO_CLOSE int directory = to.directory;
    if (error)
        return error;
    if (to.kind == TO_DESCRIPTOR)
        return output_to_fd(to.fd, contents);
    if (to.kind == TO_STREAM)
        return write_stream(&to, path, contents, patience);
    return output_to_new_file(directory, to.name, path, contents);
}
