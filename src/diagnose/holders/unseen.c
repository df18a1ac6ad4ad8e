/* Descriptors are inherited, so they can be with any descendant of whoever made them. */
#include "diagnose/holders/unseen.h"

#include "base/clock.h"
#include "target/proc_root.h"

#include <stdio.h>
#include <sys/stat.h>

#define MAX_ANCESTORS 64
/* A process's start time is rounded down by up to this much. */
#define CLOCK_SLACK (10 * MILLISECOND)

static bool descends_from(struct process_table *processes, pid_t pid, const struct stat *made)
{
    for (int depth = 0; depth < MAX_ANCESTORS && pid > 0; depth++) {
        const struct lineage *process = process_table_lineage(processes, pid);
        if (!process || !process->has_descriptors)
            return false;
        if (process_table_is_reported(processes, pid) ||
            (made && (process->real_uid == made->st_uid || process->effective_uid == made->st_uid)))
            return true;
        pid = process->parent;
    }
    return false;
}

static bool has_open(struct process_table *processes, pid_t pid, const struct stat *made)
{
    AUTO_CLOSE int directory = proc_open(processes->proc, pid, "fd");
    AUTO_OWNER(struct tids, list) fds = {0};
    proc_list(directory, &fds);
    VECTOR_EACH (fd, &fds.list) {
        char name[16], link[48] = "";
        snprintf(name, sizeof(name), "%d", *fd);
        if (readlinkat(directory, name, link, sizeof(link) - 1) > 0 && link[0] != '/' &&
            strchr(link, '[') && strtoull(strchr(link, '[') + 1, NULL, 10) == made->st_ino)
            return true;
    }
    return false;
}

/*
 * Whether it may have come to the waiter's family from this ancestor, or with 0 from outside our
 * namespace. It may if it is no younger than the ancestor's child, or that child still has it.
 */
static bool came_from(struct process_table *processes, pid_t ancestor, pid_t pid,
                      const struct stat *made)
{
    const struct lineage *child = process_table_lineage(processes, pid);
    for (int depth = 1;
         depth < MAX_ANCESTORS && child && child->parent && child->parent != ancestor; depth++)
        child = process_table_lineage(processes, pid = child->parent);
    if (!child || child->parent != ancestor)
        return true;
    int64_t forked = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) +
                     (int64_t)child->start_ticks * (SECOND / sysconf(_SC_CLK_TCK));
    int64_t oldest = MIN(made->st_atim.tv_sec * SECOND + made->st_atim.tv_nsec,
                         made->st_ctim.tv_sec * SECOND + made->st_ctim.tv_nsec);
    return (oldest && oldest < forked + CLOCK_SLACK) || has_open(processes, pid, made);
}

bool unseen_process_may_hold(struct process_table *processes, const struct tids *refused,
                             const struct waiter *waiter, const struct need *need)
{
    pid_t pid = processes->report->processes.items[waiter->process].pid;
    char link[48];
    struct stat made;
    snprintf(link, sizeof(link), "%d/fd/%d", pid, need->fd);
    // A pipe or a socket belongs to the user who made it. A file's owner says nothing.
    bool is_nameless = !need->device && need->kind <= NEED_SOCKET_PEER &&
                       !fstatat(processes->proc, link, &made, 0);
    if (is_nameless && ((geteuid() != 0 && made.st_uid != geteuid()) ||
                        (!proc_sees_all_processes() && came_from(processes, 0, pid, &made))))
        return true;
    VECTOR_EACH (hidden, &refused->list)
        if (descends_from(processes, *hidden, is_nameless ? &made : NULL) &&
            (!is_nameless || came_from(processes, *hidden, pid, &made)))
            return true;
    return false;
}
