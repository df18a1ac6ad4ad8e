#include "diagnose/waits/mounts.h"

#include "base/file.h"
#include "diagnose/open_file.h"
#include "target/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

struct mount {
    const char *point, *type, *source;
    unsigned minor;
    size_t fuse_mounts; /* how many of those the process has in all */
};

static bool is_fuse(const char *type)
{
    return string_matches(type, LIST("fuse", "fuse.*", "fuseblk"));
}

/* mountinfo writes a space as \040. */
static char *unescape(struct arena *arena, const char *word)
{
    char *copy = arena_strdup(arena, word), *to = copy;
    for (unsigned code; *word; word++) {
        bool is_escape = *word == '\\' && strspn(word + 1, "01234567") >= 3 &&
                         sscanf(word + 1, "%3o", &code) == 1;
        *to++ = (char)(is_escape ? (int)code : *word);
        word += is_escape ? 3 : 0;
    }
    *to = '\0';
    return copy;
}

/* By the path's spelling alone. With `must_be_fuse`, a link may have led to the only such mount. */
static struct mount find_mount(struct process_dump *dump, const char *path, bool must_be_fuse)
{
    if (!dump->mount_table.bytes)
        file_read(dump->target->memory_dir, "mountinfo", 16 * MIB, &dump->mount_table);
    AUTO_FREE(char) table = xstrdup(text_string(&dump->mount_table));
    struct mount best = {"", ""}, last_fuse = best;
    size_t fuse_mounts = 0;
    char *rest = table, point[1024], type[64], source[256];
    for (const char *line; (line = strsep(&rest, "\n"));) {
        struct mount mount;
        const char *details = strstr(line, " - ");
        if (!details || sscanf(line, "%*s %*s %*u:%u %*s %1023s", &mount.minor, point) != 2 ||
            sscanf(details, " - %63s %255s", type, source) != 2)
            continue;
        size_t length = strcspn(point, "\\");
        if (!is_fuse(type) && strncmp(path, point, length) != 0)
            continue;
        mount = (struct mount){unescape(dump->arena, point), arena_strdup(dump->arena, type),
                               unescape(dump->arena, source), mount.minor};
        length = strlen(mount.point);
        if (starts_with(path, mount.point) &&
            (length == 1 || !path[length] || path[length] == '/') && length >= strlen(best.point))
            best = mount;
        fuse_mounts += is_fuse(type);
        last_fuse = is_fuse(type) ? mount : last_fuse;
    }
    best = must_be_fuse && !is_fuse(best.type) && fuse_mounts == 1 ? last_fuse : best;
    best.fuse_mounts = fuse_mounts;
    return best;
}

/* The kernel function that the thread sleeps in, or "0" if the kernel does not say. */
static const char *wait_channel(struct process_dump *dump, const struct waiter *waiter)
{
    char name[128] = "";
    if (!dump->target->core)
        proc_read_short(dump->target->task_dir, dump->snapshot->threads.items[waiter->thread].tid,
                        "wchan", name, sizeof(name));
    return arena_strdup(dump->arena, name);
}

static void describe_mount(struct process_dump *dump, struct waiter *waiter, const char *path,
                           const char *channel)
{
    static const char *const remote[] = {"nfs*", "cifs",   "smb3", "ceph",     "9p", "lustre",
                                         "gpfs", "beegfs", "afs",  "virtiofs", NULL};
    const char *kernel_stack = dump->snapshot->threads.items[waiter->thread].kernel_stack;
    struct wait *wait = waiter->wait;
    struct mount mount =
        find_mount(dump, path, string_matches(channel, LIST("request_wait_answer", "*fuse_*")));
    if (is_fuse(mount.type)) {
        wait_set(wait, WAIT_PEER, "fuse", WORDS_OF_CALL);
        wait->relation = "served by";
        wait_remark(dump->arena, wait, ", on the FUSE mount %s", mount.point);
        waiter_set_needs(
            dump, waiter,
            &(struct need){NEED_FUSE_SERVER, NO_OWN_FD, 0, FUSE_DEVICE_KEY, (pid_t)mount.minor,
                           .hint = mount.fuse_mounts == 1 ? "" : path_basename(mount.point)},
            1);
    } else if (string_matches(mount.type, remote)) {
        wait->kind = "network_file_system";
        wait_remark(dump->arena, wait, ", on the %s mount %s from %s",
                    starts_with(mount.type, "nfs") ? "NFS" : mount.type, mount.point, mount.source);
    } else if (string_matches(channel, LIST("percpu_rwsem_wait", "*sb_start_write*")) &&
               (!kernel_stack || !strstr(kernel_stack, "cgroup"))) {
        wait->kind = "frozen_file_system";
        wait_remark(dump->arena, wait, ", on the frozen file system %s", mount.point);
    } else {
        return;
    }
    wait->traits |= WAIT_STALLED;
}

void describe_file_system(struct process_dump *dump, struct waiter *waiter, const char *path)
{
    if (!dump->target->core && path && !starts_with(path, "/dev/"))
        describe_mount(dump, waiter, path, wait_channel(dump, waiter));
}

/* A relative path starts at a descriptor, which comes before it, or at the working directory. */
static const char *full_path(struct process_dump *dump, const struct waiter *waiter,
                             const char *path)
{
    int fd = waiter->call->path > 1 ? (int)waiter->syscall.argument[0] : AT_FDCWD;
    char link[32] = "cwd";
    if (fd != AT_FDCWD)
        snprintf(link, sizeof(link), "fd/%d", fd);
    struct open_file directory;
    if (*path == '/' || !open_file_read(dump->target->memory_dir, link, &directory))
        return arena_strdup(dump->arena, path);
    while (starts_with(path, "./"))
        path += 2;
    return arena_printf(dump->arena, "%s%s%s", directory.link,
                        *path && directory.link[1] ? "/" : "", path);
}

/* On a local disk, nothing else keeps an open in a sleep that a signal can end. */
static bool opens_fifo(struct process_dump *dump, const struct waiter *waiter, const char *channel)
{
    if (!(waiter->call->flags & CALL_OPENS))
        return false;
    if (!same_string(channel, "0"))
        return string_matches(channel, LIST("wait_for_partner", "fifo_open", "pipe_wait"));
    struct statx status;
    return string_matches(find_mount(dump, waiter->wait->object, false).type,
                          LIST("ext?", "xfs", "btrfs", "tmpfs", "overlay")) &&
           !statx(dump->target->root_dir, waiter->wait->object + 1,
                  AT_STATX_DONT_SYNC | AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) &&
           S_ISFIFO(status.stx_mode);
}

static void describe_fifo(struct process_dump *dump, struct waiter *waiter)
{
    uint64_t flags = waiter->syscall.argument[waiter->call->path];
    if (same_string(waiter->call->name, "openat2"))
        dump_read(dump, flags, &flags, sizeof(flags));
    bool reads = (flags & O_ACCMODE) == O_RDONLY && !same_string(waiter->call->name, "creat");
    struct wait *wait = waiter->wait;
    wait_set(wait, WAIT_PEER, "fifo_open",
             reads ? "opening the FIFO {object} for reading, which has no writer"
                   : "opening the FIFO {object} for writing, which has no reader");
    // That is also how a daemon waits for commands.
    wait->traits |= WAIT_STALLED | (reads ? WAIT_ASKS : 0);
}

void describe_path(struct process_dump *dump, struct waiter *waiter)
{
    uint64_t address = syscall_argument(&waiter->syscall, waiter->call->path);
    char path[PATH_MAX];
    if (!memory_read_string(&dump->snapshot->bytes.memory, address, path, sizeof(path)) &&
        !memory_read_string(&dump->target->memory, address, path, sizeof(path)))
        return;
    const char *object = full_path(dump, waiter, path), *channel = wait_channel(dump, waiter);
    if (!*object || !waiter_still_waits(dump, waiter))
        return;
    struct wait *wait = waiter->wait;
    wait->object = wait->detail = object;
    if (opens_fifo(dump, waiter, channel))
        describe_fifo(dump, waiter);
    else if (!dump->target->core)
        describe_mount(dump, waiter, object, channel);
}
