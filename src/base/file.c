#include "base/file.h"
#include "base/syscall_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

bool file_read_fd(int fd, size_t limit, struct text *contents)
{
    text_truncate(contents, 0);
    for (;;) {
        size_t room = MAX(contents->length, 4 * KIB);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, text_reserve(contents, room), room));
        contents->length += (size_t)MAX(got, 0);
        contents->bytes[contents->length] = '\0';
        if (got <= 0)
            return got == 0;
        if (contents->length > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

bool file_read(int directory, const char *path, size_t limit, struct text *contents)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 && file_read_fd(fd, limit, contents);
}

ssize_t file_read_short(int directory, const char *path, char *buffer, size_t size)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, buffer, size - 1));
    buffer[MAX(got, 0)] = '\0';
    return got;
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (wrote < 0)
            return false;
        done += (size_t)wrote;
    }
    return true;
}

int file_reopen_if_regular(int handle)
{
    AUTO_CLOSE int owned = handle;
    struct stat status;
    struct statfs filesystem;
    if (owned < 0 || fstat(owned, &status) < 0 || fstatfs(owned, &filesystem) < 0)
        return -1;
    // The kernel's own files pass for regular, but reading some of them (kmsg) consumes data.
    if (!S_ISREG(status.st_mode) || filesystem.f_type == PROC_SUPER_MAGIC ||
        filesystem.f_type == SYSFS_MAGIC || filesystem.f_type == DEBUGFS_MAGIC ||
        filesystem.f_type == TRACEFS_MAGIC) {
        errno = EMEDIUMTYPE;
        return -1;
    }
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", owned);
    // O_NONBLOCK: otherwise a lease on the file holds the open for 45 s.
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int file_open_regular(int directory, const char *path)
{
    return file_reopen_if_regular(openat(directory, path, O_PATH | O_CLOEXEC));
}

/* Puts the target of `link` before the rest of the path. */
static bool splice_link(int link, struct text *path, size_t consumed)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target) - 1);
    if (length < 0)
        return false;
    struct text spliced = {0};
    text_printf(&spliced, "%.*s/%s", (int)length, target, text_string(path) + consumed);
    text_free(path);
    *path = spliced;
    return true;
}

/* openat2 by hand, for kernels before 5.6 and for seccomp filters that refuse it. */
static int walk_in_root(int root, const char *start)
{
    enum { MAX_DEPTH = 128, MAX_LINKS = 40 };
    AUTO_TEXT struct text path = {0};
    int opened[MAX_DEPTH], depth = 0, links = 0, failure = 0;
    text_add(&path, start);
    for (size_t at = 0; !failure && path.bytes[at += strspn(path.bytes + at, "/")];) {
        size_t length = strcspn(path.bytes + at, "/");
        AUTO_FREE(char) name = strndup(path.bytes + at, length);
        at += length;
        if (same_string(name, "..") && depth)
            close(opened[--depth]);
        if (!name || same_string(name, "..") || same_string(name, "."))
            continue;

        AUTO_CLOSE int next =
            openat(depth ? opened[depth - 1] : root, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;
        if (next < 0 || fstat(next, &status) < 0) {
            failure = errno;
        } else if (!S_ISLNK(status.st_mode) && depth < MAX_DEPTH) {
            opened[depth++] = take_fd(&next);
        } else if (++links > MAX_LINKS || !splice_link(next, &path, at)) {
            failure = ELOOP;
        } else {
            at = 0;
            while (path.bytes[0] == '/' && depth)
                close(opened[--depth]);
        }
    }
    int found = !failure && depth ? opened[--depth] : -1;
    while (depth)
        close(opened[--depth]);
    errno = failure ? failure : EISDIR;
    return found;
}

int file_find_in_root(int root, const char *path)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int handle = (int)optional_syscall(SYS_openat2, root, path, &how, sizeof(how));
    if (handle < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
        handle = walk_in_root(root, path);
    return handle;
}

int file_open_in_root(int root, const char *path)
{
    return file_reopen_if_regular(file_find_in_root(root, path));
}

const char *file_strerror(int os_code)
{
    if (os_code == ENOTCONN)
        return "its file system does not answer";
    if (os_code == EWOULDBLOCK)
        return "a process holds a lease on it";
    return os_code == EMEDIUMTYPE ? "not a regular file" : strerror(os_code);
}

size_t file_free_descriptors(size_t wanted)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t found = 0;
    for (int fd = (int)MIN(limit.rlim_cur, INT_MAX) - 1; fd >= 0 && found < wanted; fd--)
        found += fcntl(fd, F_GETFD) < 0;
    return found;
}
