/* The Unix sockets of one network namespace, asked for as they are needed. */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"
#include "diagnose/sockets/ends.h"
#include "diagnose/sockets/sock_diag.h"

#include <linux/unix_diag.h>

struct unix_socket {
    uint32_t inode;
    char name[112];
    uint32_t peer;
    uint32_t first_client; /* in a listener's queue */
    bool is_stream;
    uint8_t state;
    struct unix_diag_rqlen queues;
};

/* Set `diag`, and leave the rest zero. */
struct unix_sockets {
    struct sock_diag *diag;
    unsigned questions;
    bool has_listeners;
    struct hash_map unaccepted; /* a client's inode -> its listener's */
    VECTOR(struct unix_socket) list;
    struct hash_map by_inode;
};

/* All zeros unless the inode is a Unix socket's. */
struct unix_socket unix_socket_find(struct unix_sockets *sockets, uint64_t inode);
struct socket_ends unix_socket_ends(struct unix_sockets *sockets, uint64_t inode,
                                    struct arena *arena);
/* The inode of the one socket that listens under this name and has a full queue, or 0. */
uint64_t unix_socket_listener(struct unix_sockets *sockets, const char *name);
void unix_sockets_free(struct unix_sockets *sockets);
