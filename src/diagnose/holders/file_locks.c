#include "diagnose/holders/file_locks.h"

#include "base/file.h"
#include "base/syscall_filter.h"

#include <inttypes.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/sysmacros.h>

struct listed_lock {
    struct file_lock lock;
    pid_t pid;
    dev_t device;
    uint64_t inode;
};

/* "1: POSIX  ADVISORY  WRITE 4242 08:01:1234 0 EOF". A waiter's line, with "->", fails. */
static bool parse_lock(const char *line, struct listed_lock *listed)
{
    char family[16], access[16], last[24];
    unsigned major, minor;
    if (sscanf(line, "%*d: %15s %*s %15s %d %x:%x:%" SCNu64 " %" SCNd64 " %23s", family, access,
               &listed->pid, &major, &minor, &listed->inode, &listed->lock.first, last) != 8)
        return false;
    listed->device = makedev(major, minor);
    listed->lock.exclusive = same_string(access, "WRITE");
    listed->lock.last = same_string(last, "EOF") ? INT64_MAX : strtoll(last, NULL, 10);
    listed->lock.family = same_string(family, "FLOCK")   ? LOCK_FLOCK
                          : same_string(family, "POSIX") ? LOCK_POSIX
                                                         : LOCK_OFD;
    return listed->lock.family != LOCK_OFD || same_string(family, "OFDLCK");
}

static bool conflict(const struct file_lock *held, const struct file_lock *wanted)
{
    return (held->family == LOCK_FLOCK) == (wanted->family == LOCK_FLOCK) &&
           (held->exclusive || wanted->exclusive) && held->first <= wanted->last &&
           wanted->first <= held->last;
}

/* A POSIX lock belongs to a process, and the others to an open file. No owner blocks itself. */
static bool same_owner(const struct file_lock *held, pid_t pid, int fd, pid_t waiting_pid,
                       const struct need *need)
{
    if (held->family != need->lock.family)
        return false;
    if (held->family == LOCK_POSIX)
        return pid == waiting_pid;
    return (pid == waiting_pid && fd == need->fd) ||
           optional_syscall(SYS_kcmp, pid, waiting_pid, KCMP_FILE, fd, need->fd) == 0;
}

bool descriptor_blocks(int proc, pid_t pid, int fd, pid_t waiting_pid, const struct need *need)
{
    char path[64], *rest;
    snprintf(path, sizeof(path), "%d/fdinfo/%d", pid, fd);
    AUTO_TEXT struct text info = {0};
    if (!file_read(proc, path, 4 * MIB, &info))
        return false;
    for (char *line = strtok_r(info.bytes, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        struct listed_lock held;
        if (starts_with(line, "lock:") && parse_lock(line + strlen("lock:"), &held) &&
            conflict(&held.lock, &need->lock) &&
            !same_owner(&held.lock, pid, fd, waiting_pid, need))
            return true;
    }
    return false;
}

void add_listed_lock_owners(struct process_table *processes, pid_t waiting_pid,
                            const struct need *need, struct tids *owners)
{
    char *rest;
    AUTO_TEXT struct text list = {0};
    if (!file_read(processes->proc, "locks", 4 * MIB, &list))
        return;
    for (char *line = strtok_r(list.bytes, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        struct listed_lock held;
        if (parse_lock(line, &held) && held.inode == need->inode && held.device == need->device &&
            held.pid > 0 && held.pid != waiting_pid && conflict(&held.lock, &need->lock) &&
            process_table_holder(processes, held.pid, 0).command)
            vector_push(&owners->list, held.pid);
    }
}
