/* A process's descriptors, each looked up once, with one table of operations for each kind. */
#pragma once

#include "diagnose/open_file.h"
#include "diagnose/sockets/socket_table.h"
#include "diagnose/waits/process_dump.h"

enum direction { FOR_READING, FOR_WRITING, FOR_NEITHER };

struct descriptor {
    const struct descriptor_kind *kind;
    int fd;
    dev_t device;
    uint64_t inode; /* of a socket: its peer's, or 0 */
    uint64_t size;
    const char *name;                 /* or NULL */
    bool open_to_all;                 /* a FIFO that another process may yet open */
    const struct socket_ends *socket; /* or NULL */
};

struct descriptor_kind {
    const char *wait_kind; /* or NULL, if nobody is at another end */
    const char *prefix;    /* of its name, in a description */
    void (*look_up)(struct process_dump *dump, const struct open_file *file,
                    struct descriptor *descriptor);
    /* Optional: adds what else is known to a described call on it. */
    void (*refine)(struct process_dump *dump, struct waiter *waiter,
                   const struct descriptor *descriptor);
    enum need_kind needs[2]; /* by direction, if it has an inode */
};

/* Never NULL. One that cannot be read has no name, nor has one whose waiter, if there is one, has
 * gone on. */
const struct descriptor *descriptor_at(struct process_dump *dump, const struct waiter *waiter,
                                       int fd);
/* For a wait that is for this socket alone. */
void note_request(struct wait *wait, const struct socket_ends *socket);
/* Whether a task that watches it could hear from a client. */
bool may_bring_clients(const struct descriptor *descriptor);
/* Accepts NULL. */
void descriptor_table_free(struct descriptor_table *table);
