/* The two ends of a process's sockets, from the kernel's sock_diag tables. */
#pragma once

#include "base/arena.h"
#include "target/target.h"

struct socket_ends {
    const char *text;    /* "TCP 127.0.0.1:5000 -> 127.0.0.1:80". Never NULL. */
    uint64_t peer_inode; /* of the only socket that can talk to it, if that is here; or 0 */
    bool in_flight;      /* the peer has sent what has not arrived yet */
};

struct socket_table;

/* For the target's network namespace. If that cannot be entered, it knows no ends. */
struct socket_table *socket_table_new(const struct target *target, int64_t deadline);
/* Accepts NULL. */
void socket_table_free(struct socket_table *table);

/* `protocol` is the kernel's name for it: "TCPv6", "UNIX-STREAM". The text goes in arena. */
struct socket_ends socket_table_ends(struct socket_table *table, const char *protocol,
                                     uint64_t inode, struct arena *arena);
