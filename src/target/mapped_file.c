/* Finding the file behind a mapping: target_open_mapped_file. */
#include "target/target.h"

#include "base/file.h"
#include "target/core.h"
#include "target/proc.h"
#include "target/user_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

static bool starts_like_mapping(struct target *target, int fd, const struct mapping *mapping)
{
    uint8_t in_file[4096], in_memory[sizeof(in_file)];
    ssize_t size = pread(fd, in_file, sizeof(in_file), (off_t)mapping->offset);
    return size > 0 && memory_read(&target->memory, mapping->start, in_memory, (size_t)size) &&
           memcmp(in_file, in_memory, (size_t)size) == 0;
}

/* Consumes fd. Returns it if it is the mapped file. */
static int keep_if_mapped(struct target *target, int fd, const struct mapping *mapping)
{
    AUTO_CLOSE int owned = fd;
    struct stat status;
    if (owned < 0 || fstat(owned, &status) < 0)
        return -1;
    // On btrfs and overlayfs, stat and the maps give different devices for one file.
    if (status.st_ino == mapping->inode &&
        (status.st_dev == mapping->device || starts_like_mapping(target, owned, mapping)))
        return take_fd(&owned);
    errno = ESTALE;
    return -1;
}

static bool link_names(int directory, const char *link, const struct mapping *mapping)
{
    char path[PATH_MAX];
    ssize_t length = readlinkat(directory, link, path, sizeof(path) - 1);
    path[MAX(length, 0)] = '\0';
    return length > 0 && starts_with(path, mapping->path) &&
           same_string(path + strlen(mapping->path), mapping->deleted ? " (deleted)" : "");
}

bool target_still_maps(const struct target *target, const struct mapping *mapping)
{
    char link[MAP_FILES_LINK_SIZE];
    map_files_link(mapping, link);
    return link_names(target->memory_dir, link, mapping);
}

/* Needs CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN. */
static int open_through_map_files(struct target *target, const struct mapping *mapping)
{
    char link[MAP_FILES_LINK_SIZE];
    map_files_link(mapping, link);
    AUTO_CLOSE int fd = file_open_regular(target->memory_dir, link);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    // Another library may have taken the address since. Some overlays renumber inodes, so the
    // opened file's own path can vouch for it too.
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (status.st_ino == mapping->inode ||
        (status.st_dev != mapping->device && link_names(AT_FDCWD, link, mapping)))
        return take_fd(&fd);
    return -1;
}

/* "1: LEASE  ACTIVE    WRITE 4242 08:01:1234 0 EOF". On an overlay the devices differ. */
static bool has_write_lease(struct target *target, const struct mapping *mapping)
{
    if (!target->file_locks) {
        AUTO_TEXT struct text text = {0};
        file_read(AT_FDCWD, "/proc/locks", 64 * MIB, &text);
        target->file_locks = arena_strdup(&target->arena, text_string(&text));
    }
    AUTO_FREE(char) lines = xstrdup(target->file_locks);
    char *rest = lines, kind[16], access[16];
    uint64_t inode;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (sscanf(line, "%*d: %15s %*s %15s %*d %*x:%*x:%" SCNu64, kind, access, &inode) == 3 &&
            same_string(kind, "LEASE") && same_string(access, "WRITE") && inode == mapping->inode)
            return true;
    return false;
}

int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            bool may_be_leased)
{
    if (!mapping->inode) {
        errno = ENOENT;
        return -1;
    }
    if (target->core)
        return core_open_mapped_file(target->core, mapping);
    errno = ENOTCONN;
    if (user_mount_state(target, mapping) != MOUNT_OPEN)
        return user_mount_state(target, mapping) == MOUNT_DEAD ? -1
                                                               : user_mount_copy(target, mapping);
    if (may_be_leased && has_write_lease(target, mapping)) {
        errno = EWOULDBLOCK;
        return -1;
    }
    int fd = open_through_map_files(target, mapping);
    if (fd < 0)
        fd = keep_if_mapped(target, file_open_regular(target->memory_dir, "exe"), mapping);
    // The maps give a container's paths from its own root, but a chroot's from ours.
    if (fd < 0 && !target->shares_our_root && target->root_dir >= 0)
        fd = keep_if_mapped(target, file_open_in_root(target->root_dir, mapping->path), mapping);
    if (fd < 0)
        fd = keep_if_mapped(target, file_open_regular(AT_FDCWD, mapping->path), mapping);
    return fd;
}
