/* The two ends of a process's sockets, from the kernel's sock_diag tables. */
#pragma once

#include "base/arena.h"
#include "target/target.h"

struct socket_ends {
    const char *text;  /* "TCP 127.0.0.1:5000 -> 127.0.0.1:80". Never NULL. */
    const char *peer;  /* what sockets with one peer share: "TCP to 127.0.0.1:80". Never NULL. */
    const char *state; /* "outgoing, established, 5 bytes unread by its peer", or "" */
    /* Of the only socket that can talk to it, or of the listener that has yet to accept it; or 0.
     */
    uint64_t peer_inode;
    bool in_flight; /* the peer has sent what has not arrived yet */
    bool is_outgoing;
    bool is_connecting;
    bool is_unaccepted;
    bool is_unanswered; /* it is outgoing, and was the last to send, some time ago */
    bool is_ignored;    /* and its peer has not even read that */
};

struct socket_table;

/* For the target's network namespace, or given NULL for ours. If that cannot be entered, it knows
 * no ends. */
struct socket_table *socket_table_new(const struct target *target, int64_t deadline);
/* Accepts NULL. */
void socket_table_free(struct socket_table *table);

/* `protocol` is the kernel's name for it: "TCPv6", "UNIX-STREAM". The text goes in arena. */
struct socket_ends socket_table_ends(struct socket_table *table, const char *protocol,
                                     uint64_t inode, struct arena *arena);
/* The inode of the one Unix socket that listens under this name, or 0. */
uint64_t socket_table_unix_listener(struct socket_table *table, const char *name);

struct unix_queue {
    uint64_t peer; /* or 0 */
    bool is_unread;
};

/* All zeros unless the inode is a Unix socket's. */
struct unix_queue socket_table_unix_queue(struct socket_table *table, uint64_t inode);
/* Why some question so far got no answer, or NULL. */
const char *socket_table_failure(const struct socket_table *table);
