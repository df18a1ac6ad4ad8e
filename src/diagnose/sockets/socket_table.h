/* The sockets of one network namespace, of all families. */
#pragma once

#include "diagnose/sockets/inet_sockets.h"
#include "diagnose/sockets/unix_sockets.h"

struct socket_table {
    struct unix_sockets local;
    struct inet_sockets tcp, udp;
    struct sock_diag diag;
};

/* For the target's namespace, or given NULL for ours. If it cannot be entered, no ends are known.
 */
struct socket_table *socket_table_new(const struct target *target, int64_t deadline);
/* Accepts NULL. */
void socket_table_free(struct socket_table *table);
/* `protocol` is the kernel's name for it: "TCPv6", "UNIX-STREAM". The text goes in arena. */
struct socket_ends socket_table_ends(struct socket_table *table, const char *protocol,
                                     uint64_t inode, struct arena *arena);
