#include "diagnose/sockets/inet_sockets.h"

#include "base/clock.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>

#define LONGEST_ACK_DELAY_MS 250
#define MOST_QUEUED_EXAMINED 4096

static struct endpoint endpoint_of(int family, const uint32_t *address, uint16_t port)
{
    struct endpoint endpoint = {{0, 0, htonl(0xffff), address[0]}, ntohs(port)};
    if (family == AF_INET6)
        memcpy(endpoint.address, address, sizeof(endpoint.address));
    return endpoint;
}

static struct key key_of_ends(const struct endpoint *local, const struct endpoint *remote)
{
    struct key key = KEY((uint64_t)local->port << 32 | remote->port);
    memcpy(&key.word[1], local->address, sizeof(local->address));
    memcpy(&key.word[3], remote->address, sizeof(remote->address));
    return key;
}

static void visit_inet(const struct nlmsghdr *answer, void *argument)
{
    struct inet_sockets *sockets = argument;
    const struct inet_diag_msg *entry = NLMSG_DATA(answer);
    if (answer->nlmsg_len < NLMSG_LENGTH(sizeof(*entry)))
        return;
    struct inet_socket found = {
        .local = endpoint_of(entry->idiag_family, entry->id.idiag_src, entry->id.idiag_sport),
        .remote = endpoint_of(entry->idiag_family, entry->id.idiag_dst, entry->id.idiag_dport),
        .inode = entry->idiag_inode,
        .unacknowledged = entry->idiag_wqueue,
        .unread = entry->idiag_rqueue,
        .state = entry->idiag_state,
        .family = entry->idiag_family,
        .id = entry->id,
    };
    if (found.state == TCP_LISTEN) {
        key_map_put(&sockets->listeners, KEY(found.local.port), sockets->list.count);
        key_map_put(&sockets->listeners, key_of_ends(&found.local, &found.local),
                    sockets->list.count);
    }
    hash_map_put(&sockets->by_inode, found.inode, sockets->list.count);
    key_map_put(&sockets->by_ends, key_of_ends(&found.local, &found.remote), sockets->list.count);
    vector_push(&sockets->list, found);
}

/* Listeners are cheap to list. For the rest the kernel goes through a table of megabytes. */
static void list_more(struct inet_sockets *sockets)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    // The bits above TCP_CLOSING ask for sockets that are only bound.
    uint32_t others =
        ((2U << TCP_CLOSING) - 1) & ~(1U << TCP_TIME_WAIT | 1U << TCP_SYN_RECV | 1U << TCP_LISTEN);
    for (size_t i = 0; i < ARRAY_SIZE(families) && !sockets->has_all; i++) {
        struct inet_diag_req_v2 request = {.sdiag_family = families[i],
                                           .sdiag_protocol = sockets->protocol,
                                           .idiag_states =
                                               sockets->has_listeners ? others : 1U << TCP_LISTEN};
        sock_diag_ask(sockets->diag, &request, sizeof(request), true, visit_inet, sockets);
    }
    sockets->has_all = sockets->has_listeners;
    sockets->has_listeners = true;
}

/* The C library's struct ends early. Before Linux 4.1 so does the kernel's. */
struct tcp_details {
    struct tcp_info basic;
    uint64_t pacing[2], bytes_acked, bytes_received;
    uint32_t segments[2], not_sent, least_rtt, data_segments_in, data_segments_out;
};

static enum last_sender last_sender_of(const struct tcp_details *tcp, bool has_sent,
                                       bool has_received)
{
    // These say how long ago it was.
    uint32_t sent = tcp->basic.tcpi_last_data_sent, received = tcp->basic.tcpi_last_data_recv,
             acknowledged = tcp->basic.tcpi_last_ack_recv;
    if (!has_sent || !has_received)
        return has_sent ? SENDER_SELF : has_received ? SENDER_PEER : SENDER_NONE;
    if (sent != received)
        return sent < received ? SENDER_SELF : SENDER_PEER;
    // An answer would have carried the acknowledgement. One that is much later is of a keep-alive.
    if (acknowledged < sent && sent - acknowledged <= LONGEST_ACK_DELAY_MS)
        return SENDER_SELF;
    return tcp->data_segments_out > tcp->data_segments_in ? SENDER_PROBABLY_SELF : SENDER_UNKNOWN;
}

static void visit_details(const struct nlmsghdr *answer, void *argument)
{
    struct socket_ends *ends = argument;
    const struct inet_diag_msg *entry = NLMSG_DATA(answer);
    struct tcp_details tcp = {0};
    int left = (int)answer->nlmsg_len - (int)NLMSG_LENGTH(sizeof(*entry));
    for (const struct rtattr *field = (const void *)(entry + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        if (field->rta_type == INET_DIAG_INFO &&
            RTA_PAYLOAD(field) >= offsetof(struct tcp_details, segments)) {
            memcpy(&tcp, RTA_DATA(field), MIN(sizeof(tcp), RTA_PAYLOAD(field)));
            ends->is_counted = true;
        }
    }
    if (!ends->is_counted || entry->idiag_state == TCP_LISTEN)
        return;
    // The handshake counts as a byte for the side that began it, and so does the peer's close.
    uint32_t closes = entry->idiag_state == TCP_CLOSE_WAIT;
    uint64_t opens = ends->role == SOCKET_OUTGOING;
    ends->unread = entry->idiag_rqueue - MIN(entry->idiag_rqueue, closes);
    ends->taken = tcp.bytes_received - MIN(tcp.bytes_received, (uint64_t)ends->unread + closes);
    ends->given = MAX(tcp.bytes_acked + entry->idiag_wqueue, opens) - opens;
    ends->since_sent = tcp.basic.tcpi_last_data_sent * MILLISECOND;
    ends->since_received = tcp.basic.tcpi_last_data_recv * MILLISECOND;
    // Nobody waits for an answer on a connection that is closed.
    if (entry->idiag_state == TCP_ESTABLISHED)
        ends->last_sender = last_sender_of(&tcp, ends->given, ends->taken || ends->unread);
}

static void read_details(struct inet_sockets *sockets, const struct inet_socket *socket,
                         struct socket_ends *ends)
{
    struct inet_diag_req_v2 request = {socket->family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1),
                                       .id = socket->id};
    sock_diag_ask(sockets->diag, &request, sizeof(request), false, visit_details, ends);
}

/* A connection gets its inode when it is accepted. */
static void read_queue(struct inet_sockets *sockets, uint32_t port, struct socket_ends *ends)
{
    list_more(sockets);
    VECTOR_EACH (socket, &sockets->list) {
        if (socket->inode || socket->local.port != port ||
            (socket->state != TCP_ESTABLISHED && socket->state != TCP_CLOSE_WAIT))
            continue;
        struct socket_ends client = {0};
        if (ends->queue.count < MOST_QUEUED_EXAMINED)
            read_details(sockets, socket, &client);
        // One that has closed without a word was a probe. Nothing was sent since it was made.
        if (socket->state == TCP_CLOSE_WAIT && !client.unread)
            continue;
        if (client.since_sent >= ends->queue.longest)
            ends->first_in_line = hash_mix(socket->id.idiag_cookie[0], socket->id.idiag_cookie[1]);
        backlog_add(&ends->queue, client.since_sent);
    }
    // Several listeners can share a port.
    ends->queue.count = MIN(ends->queue.count, ends->unread);
}

static bool is_loopback_or_same(const struct inet_socket *socket)
{
    const uint32_t *remote = socket->remote.address;
    return !memcmp(remote, socket->local.address, sizeof(socket->local.address)) ||
           (remote[2] == htonl(0xffff) && ntohl(remote[3]) >> 24 == 127);
}

/* The socket at its other end, if that is on this machine, and how the two stand. */
static void relate_tcp(struct inet_sockets *sockets, const struct inet_socket *own,
                       struct socket_ends *ends, struct text *state)
{
    static const char *const states[] = {[TCP_ESTABLISHED] = "established",
                                         [TCP_SYN_SENT] = "connecting",
                                         [TCP_CLOSE_WAIT] = "closed by its peer"};
    const uint64_t *index = key_map_find(&sockets->by_ends, key_of_ends(&own->remote, &own->local));
    const struct inet_socket *peer = index ? &sockets->list.items[*index] : NULL;
    ends->role =
        key_map_find(&sockets->listeners, KEY(own->local.port)) ? SOCKET_INCOMING : SOCKET_OUTGOING;
    ends->is_connecting = own->state == TCP_SYN_SENT;
    ends->peer_inode = peer ? peer->inode : 0;
    ends->in_flight = peer && own->state == TCP_ESTABLISHED && peer->unacknowledged;

    index = key_map_find(&sockets->listeners, key_of_ends(&own->remote, &own->remote))
                ?: key_map_find(&sockets->listeners, KEY(own->remote.port));
    const struct inet_socket *listener = index ? &sockets->list.items[*index] : NULL;
    if (listener && listener->unread && !ends->peer_inode && (peer || is_loopback_or_same(own))) {
        ends->is_unaccepted = true;
        ends->peer_inode = listener->inode;
    }
    read_details(sockets, own, ends);
    struct socket_ends far = {.role = SOCKET_OUTGOING};
    if (peer && ends->role == SOCKET_INCOMING && ends->last_sender == SENDER_UNKNOWN)
        read_details(sockets, peer, &far);
    if (far.last_sender == SENDER_SELF)
        ends->last_sender = SENDER_PEER;
    // What the peer has not read, it cannot have answered.
    if (peer && peer->unread && ends->role == SOCKET_OUTGOING && ends->last_sender != SENDER_PEER &&
        ends->last_sender)
        ends->last_sender = SENDER_SELF;
    ends->is_ignored = socket_unanswered(ends, false) && peer && peer->unread;

    text_printf(state, "%s, %s", ends->role == SOCKET_OUTGOING ? "outgoing" : "incoming",
                own->state < ARRAY_SIZE(states) && states[own->state] ? states[own->state]
                                                                      : "closing");
    text_add(state, ends->is_unaccepted && !peer    ? " to a full queue"
                    : socket_unanswered(ends, true) ? ", no answer yet"
                                                    : "");
    socket_add_queued(state, own->unread, "bytes unread");
    socket_add_queued(state, ends->is_connecting ? 0 : own->unacknowledged, "bytes queued to send");
    socket_add_queued(state, peer ? peer->unread : 0, "bytes unread by its peer");
}

static void add_endpoint(struct text *text, const struct endpoint *endpoint)
{
    char address[INET6_ADDRSTRLEN];
    const uint32_t *words = endpoint->address;
    if (!words[0] && !words[1] && words[2] == htonl(0xffff))
        text_add(text, inet_ntop(AF_INET, &words[3], address, sizeof(address)));
    else
        text_printf(text, "[%s]", inet_ntop(AF_INET6, words, address, sizeof(address)));
    text_printf(text, ":%u", endpoint->port);
}

struct socket_ends inet_socket_ends(struct inet_sockets *sockets, uint64_t inode,
                                    struct arena *arena)
{
    bool is_tcp = sockets->protocol == IPPROTO_TCP;
    const char *protocol = is_tcp ? "TCP" : "UDP";
    while (!hash_map_find(&sockets->by_inode, inode) && !sockets->has_all)
        list_more(sockets);
    const uint64_t *index = hash_map_find(&sockets->by_inode, inode);
    if (!index) {
        const char *text = is_tcp ? "TCP socket" : "UDP socket";
        // One that is not listed is not connected.
        return (struct socket_ends){text, text, "",
                                    .is_counted = is_tcp && !sockets->diag->failure};
    }
    struct inet_socket own = sockets->list.items[*index];
    AUTO_TEXT struct text local = {0}, remote = {0}, state = {0};
    add_endpoint(&local, &own.local);
    add_endpoint(&remote, &own.remote);
    struct socket_ends ends = {.role = own.remote.port ? SOCKET_OUTGOING : SOCKET_LISTENING,
                               .service = own.local.port,
                               .unread = own.unread};
    if (is_tcp && own.remote.port) {
        relate_tcp(sockets, &own, &ends, &state);
    } else if (is_tcp) {
        ends.is_counted = true;
        ends.queue_limit = own.unacknowledged;
        socket_add_queued(&state, own.unread, "connections not yet accepted");
        if (own.unread)
            read_queue(sockets, own.local.port, &ends);
    }
    ends.text = arena_printf(arena, "%s %s%s%s", protocol, local.bytes,
                             own.remote.port ? " -> " : "", own.remote.port ? remote.bytes : "");
    ends.peer = arena_printf(arena, "%s %s %s", protocol,
                             ends.role == SOCKET_OUTGOING ? "to"
                             : own.remote.port            ? "client of"
                                                          : "listening on",
                             ends.role == SOCKET_OUTGOING ? remote.bytes : local.bytes);
    ends.state = arena_strdup(arena, text_string(&state));
    return ends;
}

void inet_sockets_free(struct inet_sockets *sockets)
{
    vector_free(&sockets->list);
    hash_map_free(&sockets->by_inode);
    key_map_free(&sockets->by_ends);
    key_map_free(&sockets->listeners);
}
