/* Questions to the kernel's sock_diag. */
#pragma once

#include "target/target.h"

#include <linux/netlink.h>

struct sock_diag {
    int64_t deadline;
    int netlink;
    const char *failure; /* why some question so far got no answer, or NULL */
    uint64_t reply[32 * KIB / 8];
};

/* In the target's network namespace, or given NULL in ours. The caller closes `netlink`. */
void sock_diag_open(struct sock_diag *diag, const struct target *target, int64_t deadline);
/* Calls `visit` on each answer. With `dump` the request is for all sockets that match it. */
void sock_diag_ask(struct sock_diag *diag, const void *request, size_t size, bool dump,
                   void (*visit)(const struct nlmsghdr *, void *), void *argument);
