#include "diagnose/holders/in_transit.h"

#include "diagnose/sockets/socket_table.h"

#include <stdio.h>

#define MAX_ANCESTORS 64

static bool is_at_or_below(struct process_table *processes, pid_t pid, pid_t ancestor)
{
    for (int depth = 0; depth < MAX_ANCESTORS && pid && pid != ancestor; depth++) {
        const struct lineage *process = process_table_lineage(processes, pid);
        pid = process ? process->parent : 0;
    }
    return pid == ancestor;
}

/* Whether it can have shared a descriptor with a process of the report by inheritance. */
static bool is_kin(struct process_table *processes, pid_t pid)
{
    VECTOR_EACH (process, &processes->report->processes)
        if (getsid(pid) == getsid(process->pid) || is_at_or_below(processes, pid, process->pid) ||
            is_at_or_below(processes, process->pid, pid))
            return true;
    return false;
}

/* A sender that has closed its end, or that we cannot see, may have been anybody. */
static bool may_be_from_kin(struct process_table *processes, const struct open_sockets *sockets,
                            uint64_t sender)
{
    bool is_seen = false;
    VECTOR_EACH (socket, &sockets->list) {
        if (socket->inode == sender && is_kin(processes, socket->pid))
            return true;
        is_seen |= socket->inode == sender;
    }
    return !is_seen;
}

/* Before Linux 5.6 fdinfo does not count them, and any unread message may have one. */
static bool may_hold_descriptors(int proc, const struct open_socket *socket,
                                 struct socket_table *table)
{
    char name[32], info[256];
    snprintf(name, sizeof(name), "fdinfo/%d", socket->fd);
    proc_read_short(proc, socket->live_tid, name, info, sizeof(info));
    const char *count = strstr(info, "scm_fds:");
    return count ? strtol(count + strlen("scm_fds:"), NULL, 10) > 0
                 : unix_socket_find(&table->local, socket->inode).queues.udiag_rqueue != 0;
}

bool descriptor_may_be_in_transit(struct process_table *processes,
                                  const struct open_sockets *sockets)
{
    struct socket_table *table = socket_table_new(NULL, processes->deadline);
    bool may_be = false;
    VECTOR_EACH (socket, &sockets->list)
        may_be = may_be || (may_hold_descriptors(processes->proc, socket, table) &&
                            (is_kin(processes, socket->pid) ||
                             may_be_from_kin(processes, sockets,
                                             unix_socket_find(&table->local, socket->inode).peer)));
    socket_table_free(table);
    return may_be;
}
