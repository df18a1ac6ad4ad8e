/* What a process has moved and what waits for it, as its descriptors show. */
#pragma once

#include "base/clock.h"

/* A wait for an answer that is longer than this is worth a word. */
#define SLOW_ANSWER (200 * MILLISECOND)

struct backlog {
    uint32_t count;
    int64_t longest; /* wait among them; 0 where the kernel keeps no times */
};

static inline void backlog_add(struct backlog *backlog, int64_t wait)
{
    backlog->count++;
    backlog->longest = MAX(backlog->longest, wait);
}

struct traffic {
    bool is_known;

    /* Progress. Only a change between two dumps means anything. */
    uint64_t
        fingerprint;   /* of its open files, and the bytes moved by its threads and connections */
    bool is_partial;   /* bytes can move without changing that, as through a Unix socket */
    uint64_t received; /* bytes that it has read from the clients that are unanswered */
    uint64_t first_in_line; /* tells the first of the unaccepted from any other */
    bool has_answered;
    int64_t since_answer; /* to any client of a port that has some waiting */

    /* Demand: its clients. */
    struct backlog unaccepted;
    struct backlog unread;     /* their requests */
    struct backlog unanswered; /* and have been read */
    struct backlog uncertain;  /* nothing tells which side sent last */
    bool has_unix_clients;
    bool is_deaf; /* it has clients, and no task of it would hear from one */

    /* What it has asked of other servers since the first of those requests came. */
    uint32_t awaited;
    bool was_answered; /* earlier, on one of those connections, so it is no one-way stream */
    uint32_t ignored;  /* and they have not even read it */
};

/* Whether it is in the middle of a request, and can take no other. */
static inline bool traffic_is_engaged(const struct traffic *traffic)
{
    return traffic->is_deaf && (traffic->unanswered.count || traffic->uncertain.count);
}
