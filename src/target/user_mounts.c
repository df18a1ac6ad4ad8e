#include "target/user_mounts.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/guard.h"
#include "base/syscall_filter.h"
#include "target/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#define TIME_TO_ANSWER SECOND
#define TIME_TO_COPY (10 * SECOND)
#define LARGEST_COPY (512 * MIB)
#define GAVE_UP (-1)

struct errand {
    const struct target *target;
    const struct mapping *mapping;
    int copy; /* or -1 */
    struct proc_status owner;
};

/* Following a link of /proc asks the file system nothing. */
static int open_handle(const struct errand *errand)
{
    char link[MAP_FILES_LINK_SIZE];
    map_files_link(errand->mapping, link);
    int handle = openat(errand->target->memory_dir, link, O_PATH);
    return handle >= 0 ? handle
                       : file_find_in_root(errand->target->root_dir, errand->mapping->path);
}

/* The mount compares all three IDs of each kind. */
static bool become_owner(const struct proc_status *owner)
{
    gid_t group = owner->effective_gid;
    uid_t user = owner->effective_uid;
    return !optional_syscall(SYS_setgroups, 0, NULL) &&
           !optional_syscall(SYS_setresgid, group, group, group) &&
           !optional_syscall(SYS_setresuid, user, user, user);
}

/* The kernel may know a file's status by heart, but asks the server for that of the mount. */
static int probe(const struct errand *errand)
{
    int handle = open_handle(errand);
    struct stat status;
    struct statfs file_system;
    bool is_private = handle >= 0 && fstat(handle, &status) < 0 && errno == EACCES &&
                      become_owner(&errand->owner);
    fstatfs(handle, &file_system);
    return is_private ? MOUNT_PRIVATE : MOUNT_OPEN;
}

/* Returns an errno. */
static int copy(const struct errand *errand)
{
    int handle = open_handle(errand);
    int file = handle >= 0 && become_owner(&errand->owner) ? file_reopen_if_regular(handle) : -1;
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return errno;
    if (status.st_ino != errand->mapping->inode)
        return ESTALE;
    if ((uint64_t)status.st_size > LARGEST_COPY || !guard_has_room((size_t)status.st_size))
        return EFBIG;
    for (off_t at = 0; at < status.st_size;)
        if (sendfile(errand->copy, file, &at, (size_t)(status.st_size - at)) <= 0)
            return EIO;
    return 0;
}

/* What `job` returns in a child, or GAVE_UP. */
static int run_errand(int (*job)(const struct errand *), struct errand errand, int64_t patience)
{
    if (!proc_read_status(errand.target->task_dir, errand.target->live_tid, &errand.owner))
        return GAVE_UP;
    pid_t child = fork();
    if (child == 0) {
        // Once the server has read its request it cannot be killed, and must not hold our output.
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            close(fd);
        _exit(job(&errand));
    }
    int status = 0;
    for (int64_t began = clock_now(); child > 0 && !waitpid(child, &status, WNOHANG);) {
        int64_t waited = clock_now() - began;
        if (waited > patience + patience / 10)
            return GAVE_UP;
        if (waited > patience)
            kill(child, SIGKILL);
        clock_sleep(MIN(100 * MICROSECOND + waited / 10, 10 * MILLISECOND));
    }
    return child > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : GAVE_UP;
}

/* "36 35 0:52 / /mnt rw - fuse.app app rw". Spaces in paths are escaped. */
static bool is_fuse(const struct text *mounts, dev_t device)
{
    char numbers[32];
    snprintf(numbers, sizeof(numbers), " %u:%u /", major(device), minor(device));
    const char *line = strstr(text_string(mounts), numbers);
    const char *type = line ? strstr(line, " - ") : NULL;
    return type && (starts_with(type, " - fuse ") || starts_with(type, " - fuse."));
}

static const struct probed_mount *find_mount(const struct target *target, dev_t device)
{
    VECTOR_EACH (mount, &target->mounts)
        if (mount->device == device)
            return mount;
    return NULL;
}

void user_mounts_probe(struct target *target, const struct maps *maps)
{
    AUTO_TEXT struct text mounts = {0};
    VECTOR_EACH (mapping, &maps->list) {
        // Such a mount has no block device.
        if (!mapping->inode || !mapping->executable || major(mapping->device) ||
            find_mount(target, mapping->device))
            continue;
        if (!mounts.length)
            file_read(target->memory_dir, "mountinfo", 64 * MIB, &mounts);
        int state = is_fuse(&mounts, mapping->device)
                        ? run_errand(probe, (struct errand){target, mapping, -1}, TIME_TO_ANSWER)
                        : MOUNT_OPEN;
        vector_push(&target->mounts,
                    (struct probed_mount){mapping->device,
                                          state == GAVE_UP ? MOUNT_DEAD : (enum mount_state)state});
    }
}

enum mount_state user_mount_state(const struct target *target, const struct mapping *mapping)
{
    const struct probed_mount *mount = mapping->inode ? find_mount(target, mapping->device) : NULL;
    return mount ? mount->state : MOUNT_OPEN;
}

int user_mount_copy(const struct target *target, const struct mapping *mapping)
{
    AUTO_CLOSE int fd = memfd_create("stackdump", MFD_CLOEXEC);
    int failure =
        fd < 0 ? errno : run_errand(copy, (struct errand){target, mapping, fd}, TIME_TO_COPY);
    if (!failure)
        return take_fd(&fd);
    errno = failure == GAVE_UP ? ENOTCONN : failure;
    return -1;
}
