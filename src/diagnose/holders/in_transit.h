/* A descriptor that has been sent over a Unix socket, and not yet received, is in no process. */
#pragma once

#include "diagnose/holders/process_table.h"

struct open_socket {
    pid_t pid;
    pid_t live_tid;
    int fd;
    uint64_t inode;
};

/* All the sockets of all processes that we can see. */
struct open_sockets {
    VECTOR(struct open_socket) list;
};

/*
 * Whether one of them may hold a descriptor that came from the report's processes or their kin.
 * The kernel tells only how many descriptors a socket holds, and not which.
 */
bool descriptor_may_be_in_transit(struct process_table *processes,
                                  const struct open_sockets *sockets);
