/* The TCP or the UDP sockets of one network namespace, listed when the first is needed. */
#pragma once

#include "base/arena.h"
#include "base/key_map.h"
#include "diagnose/sockets/ends.h"
#include "diagnose/sockets/sock_diag.h"

#include <linux/inet_diag.h>

/* IPv4 is mapped into IPv6, since one connection can have an end of each. */
struct endpoint {
    uint32_t address[4];
    uint32_t port;
};

struct inet_socket {
    struct endpoint local;
    struct endpoint remote;
    uint64_t inode;
    uint32_t unread;         /* of a listener: connections */
    uint32_t unacknowledged; /* of a listener: how many it may queue */
    uint8_t state;
    uint8_t family;
    struct inet_diag_sockid id;
};

/* Set the first two members, and leave the rest zero. */
struct inet_sockets {
    struct sock_diag *diag;
    uint8_t protocol;
    bool has_listeners, has_all;
    struct key_map listeners; /* by port, and by their own end twice */
    VECTOR(struct inet_socket) list;
    struct hash_map by_inode;
    struct key_map by_ends;
};

struct socket_ends inet_socket_ends(struct inet_sockets *sockets, uint64_t inode,
                                    struct arena *arena);
void inet_sockets_free(struct inet_sockets *sockets);
