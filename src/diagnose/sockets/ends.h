/* What the kernel knows of one socket and of its other end. */
#pragma once

#include "base/text.h"
#include "report/traffic.h"

enum socket_role { SOCKET_OTHER, SOCKET_LISTENING, SOCKET_INCOMING, SOCKET_OUTGOING };

/* Who was the last to send data. The kernel's times are in ticks, so two can be equal. */
enum last_sender { SENDER_NONE, SENDER_SELF, SENDER_PROBABLY_SELF, SENDER_UNKNOWN, SENDER_PEER };

struct socket_ends {
    const char *text;  /* "TCP 127.0.0.1:5000 -> 127.0.0.1:80". Never NULL. */
    const char *peer;  /* what sockets with one peer share: "TCP to 127.0.0.1:80". Never NULL. */
    const char *state; /* "outgoing, established, 5 bytes unread by its peer", or "" */
    enum socket_role role;
    uint64_t service; /* the same for a listener and the connections that it has accepted */
    /* The only socket that can talk to it, or the listener that has yet to accept it; or 0. */
    uint64_t peer_inode;
    bool in_flight; /* the peer has sent what has not arrived yet */
    bool is_connecting;
    bool is_unaccepted;
    bool is_ignored; /* its peer has not read what it was sent some time ago */
    uint32_t unread;

    /* Only TCP has these. */
    bool is_counted;
    uint64_t taken, given;              /* bytes that the program has read and written */
    int64_t since_sent, since_received; /* data */
    enum last_sender last_sender;

    struct backlog queue; /* of a listener: the clients that wait to be accepted */
    uint32_t queue_limit;
    uint64_t first_in_line; /* tells the first of them from any other */
};

/*
 * For how long a request has had no answer, or 0. A task that waits for nothing else on the socket
 * is itself a sign that it has asked.
 */
static inline int64_t socket_unanswered(const struct socket_ends *ends, bool is_awaited)
{
    bool has_asked = ends->last_sender == SENDER_SELF ||
                     (is_awaited && ends->last_sender == SENDER_PROBABLY_SELF);
    return ends->role == SOCKET_OUTGOING && has_asked && ends->since_sent >= SLOW_ANSWER
               ? ends->since_sent
               : 0;
}

static inline void socket_add_queued(struct text *state, uint32_t count, const char *what)
{
    if (!count)
        return;
    text_add(state, state->length ? ", " : "");
    text_add_count(state, count);
    text_printf(state, " %s", what);
}
