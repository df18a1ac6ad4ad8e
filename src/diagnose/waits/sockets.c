#include "diagnose/waits/sockets.h"

#include "base/clock.h"
#include "base/syscall_filter.h"
#include "target/namespace.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define MAX_DUMP_TIME (500 * MILLISECOND)
/* An answer that takes longer than this is worth a word. */
#define SLOW_ANSWER_MS 200
#define REPLY_SIZE (32 * KIB)
/* For one Unix socket the kernel searches them all, so after this many we ask for all at once. */
#define MOST_SINGLE_QUESTIONS 16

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

struct inet_sockets {
    bool has_listeners, has_all;
    struct key_map listeners; /* by port, and by their own end twice */
    VECTOR(struct inet_socket) list;
    struct hash_map by_inode;
    struct key_map by_ends;
};

struct unix_socket {
    uint32_t inode;
    char name[112];
    uint32_t peer;
    bool is_stream;
    uint8_t state;
    struct unix_diag_rqlen queues;
};

struct unix_sockets {
    unsigned questions;
    bool has_listeners;
    struct hash_map unaccepted; /* a client's inode -> its listener's */
    VECTOR(struct unix_socket) list;
    struct hash_map by_inode;
};

struct socket_table {
    int64_t deadline;
    int netlink;
    const char *failure; /* see socket_table_failure */
    struct unix_sockets local;
    struct inet_sockets tcp;
    struct inet_sockets udp;
    uint64_t reply[REPLY_SIZE / 8];
};

static void open_netlink(void *table)
{
    ((struct socket_table *)table)->netlink =
        (int)optional_syscall(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

struct socket_table *socket_table_new(const struct target *target, int64_t deadline)
{
    struct socket_table *table = xcalloc(1, sizeof(*table));
    table->deadline = deadline;
    table->netlink = -1;
    if (!target)
        open_netlink(table);
    else if (!run_in_namespace(target, "net", open_netlink, table))
        table->failure = "entering its network namespace needs CAP_SYS_ADMIN";
    return table;
}

static void inet_sockets_free(struct inet_sockets *sockets)
{
    vector_free(&sockets->list);
    hash_map_free(&sockets->by_inode);
    key_map_free(&sockets->by_ends);
    key_map_free(&sockets->listeners);
}

void socket_table_free(struct socket_table *table)
{
    if (!table)
        return;
    cleanup_close(&table->netlink);
    vector_free(&table->local.list);
    hash_map_free(&table->local.by_inode);
    hash_map_free(&table->local.unaccepted);
    inet_sockets_free(&table->tcp);
    inet_sockets_free(&table->udp);
    free(table);
}

/* Calls visit on each answer. */
static void ask(struct socket_table *table, const void *request, size_t size, bool dump,
                void (*visit)(const struct nlmsghdr *, void *), void *argument)
{
    struct nlmsghdr header = {.nlmsg_len = NLMSG_LENGTH(size),
                              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                              .nlmsg_flags = NLM_F_REQUEST | (dump ? NLM_F_DUMP : 0)};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)request, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    if (table->netlink < 0 || sendmsg(table->netlink, &message, 0) < 0) {
        table->failure = table->failure ?: "the kernel's sock_diag cannot be asked";
        return;
    }
    int64_t deadline = MIN(table->deadline, clock_now() + MAX_DUMP_TIME);
    do {
        int left = (int)recv(table->netlink, table->reply, sizeof(table->reply), MSG_DONTWAIT);
        const struct nlmsghdr *answer = (const void *)table->reply;
        for (; left > 0 && NLMSG_OK(answer, (unsigned)left); answer = NLMSG_NEXT(answer, left)) {
            if (answer->nlmsg_type == SOCK_DIAG_BY_FAMILY) {
                visit(answer, argument);
                continue;
            }
            // Both kinds of end begin with an error number. One socket may simply be gone.
            if (dump && answer->nlmsg_len >= NLMSG_LENGTH(sizeof(int)) &&
                *(const int *)NLMSG_DATA(answer) < 0)
                table->failure = *(const uint8_t *)request == AF_UNIX
                                     ? "the kernel's module unix_diag is not loaded"
                                     : "the kernel's module tcp_diag or udp_diag is not loaded";
            return;
        }
        if (!dump || left < 0)
            return;
    } while (!deadline_passed(deadline));
    table->failure = "there are too many sockets to list in time";
    // The rest of the dump would pass for the answer to the next question.
    close(take_fd(&table->netlink));
}

static void visit_unix(const struct nlmsghdr *answer, void *argument)
{
    struct unix_sockets *sockets = argument;
    const struct unix_diag_msg *entry = NLMSG_DATA(answer);
    if (answer->nlmsg_len < NLMSG_LENGTH(sizeof(*entry)))
        return;
    hash_map_put(&sockets->by_inode, entry->udiag_ino, sockets->list.count);
    vector_push(&sockets->list,
                (struct unix_socket){entry->udiag_ino, .is_stream = entry->udiag_type != SOCK_DGRAM,
                                     .state = entry->udiag_state});
    struct unix_socket *found = vector_last(&sockets->list);
    int left = (int)(answer->nlmsg_len - NLMSG_LENGTH(sizeof(*entry)));
    for (const struct rtattr *field = (const void *)(entry + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        size_t size = RTA_PAYLOAD(field);
        if (field->rta_type == UNIX_DIAG_PEER && size == sizeof(found->peer))
            memcpy(&found->peer, RTA_DATA(field), size);
        if (field->rta_type == UNIX_DIAG_RQLEN && size == sizeof(found->queues))
            memcpy(&found->queues, RTA_DATA(field), size);
        for (size_t i = 0; field->rta_type == UNIX_DIAG_ICONS && i < size / sizeof(uint32_t); i++)
            hash_map_put(&sockets->unaccepted, ((const uint32_t *)RTA_DATA(field))[i],
                         found->inode);
        if (field->rta_type == UNIX_DIAG_NAME && size && size < sizeof(found->name)) {
            memcpy(found->name, RTA_DATA(field), size);
            if (!found->name[0])
                found->name[0] = '@';
        }
    }
}

static struct unix_socket find_unix(struct socket_table *table, uint64_t inode)
{
    struct unix_sockets *sockets = &table->local;
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = UINT32_MAX,
                                    .udiag_ino = (uint32_t)inode,
                                    .udiag_show =
                                        UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    if (inode && !hash_map_find(&sockets->by_inode, inode))
        ask(table, &request, sizeof(request), sockets->questions++ == MOST_SINGLE_QUESTIONS,
            visit_unix, sockets);
    const uint64_t *index = inode ? hash_map_find(&sockets->by_inode, inode) : NULL;
    return index ? sockets->list.items[*index] : (struct unix_socket){0};
}

static void load_unix_listeners(struct socket_table *table)
{
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = 1U << TCP_LISTEN,
                                    .udiag_show =
                                        UDIAG_SHOW_NAME | UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN};
    if (!table->local.has_listeners)
        ask(table, &request, sizeof(request), true, visit_unix, &table->local);
    table->local.has_listeners = true;
}

/* One of the two may have spelled the path from its own directory. Only a full queue makes one
 * wait. */
uint64_t socket_table_unix_listener(struct socket_table *table, const char *name)
{
    load_unix_listeners(table);
    uint64_t found = 0;
    VECTOR_EACH (socket, &table->local.list) {
        if (socket->state != TCP_LISTEN ||
            socket->queues.udiag_rqueue <= socket->queues.udiag_wqueue ||
            !same_string(path_basename(socket->name), path_basename(name)) ||
            (*name == '/' && *socket->name == '/' && !same_string(name, socket->name)))
            continue;
        if (found && found != socket->inode)
            return 0;
        found = socket->inode;
    }
    return found;
}

struct unix_queue socket_table_unix_queue(struct socket_table *table, uint64_t inode)
{
    struct unix_socket socket = find_unix(table, inode);
    return (struct unix_queue){socket.peer, socket.queues.udiag_rqueue != 0};
}

const char *socket_table_failure(const struct socket_table *table)
{
    return table->failure;
}

static void add_queued(struct text *state, uint32_t count, const char *what)
{
    if (!count)
        return;
    text_add(state, state->length ? ", " : "");
    text_add_count(state, count);
    text_printf(state, " %s", what);
}

static struct socket_ends unix_ends(struct socket_table *table, uint64_t inode, struct arena *arena)
{
    struct unix_socket own = find_unix(table, inode), peer = find_unix(table, own.peer);
    struct socket_ends ends = {.peer_inode = own.is_stream || peer.peer == inode ? own.peer : 0};
    // Only a listing tells a socket that is gone from a kernel that cannot answer.
    if (!own.inode)
        load_unix_listeners(table);
    if (own.is_stream && own.state == TCP_ESTABLISHED && !own.peer) {
        load_unix_listeners(table);
        const uint64_t *listener = hash_map_find(&table->local.unaccepted, inode);
        ends.is_unaccepted = ends.is_ignored = listener;
        peer = find_unix(table, ends.peer_inode = listener ? *listener : 0);
    }
    ends.is_outgoing = peer.name[0];
    ends.text = arena_printf(arena, "Unix socket%s%s%s%s", own.name[0] ? " " : "", own.name,
                             peer.name[0] ? " -> " : "", peer.name);
    ends.peer =
        own.state == TCP_LISTEN ? arena_printf(arena, "listening on %s", own.name) : ends.text;
    AUTO_TEXT struct text state = {0};
    add_queued(&state, own.queues.udiag_rqueue,
               own.state == TCP_LISTEN ? "connections not yet accepted" : "bytes unread");
    if (own.is_stream && peer.state != TCP_LISTEN)
        add_queued(&state, peer.queues.udiag_rqueue, "bytes unread by its peer");
    ends.state = arena_strdup(arena, text_string(&state));
    return ends;
}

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
static const struct inet_socket *find_inet(struct socket_table *table, struct inet_sockets *sockets,
                                           int protocol, uint64_t inode)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    // The bits above TCP_CLOSING ask for sockets that are only bound.
    uint32_t others =
        ((2U << TCP_CLOSING) - 1) & ~(1U << TCP_TIME_WAIT | 1U << TCP_SYN_RECV | 1U << TCP_LISTEN);
    while (!hash_map_find(&sockets->by_inode, inode) && !sockets->has_all) {
        for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
            struct inet_diag_req_v2 request = {
                .sdiag_family = families[i],
                .sdiag_protocol = protocol,
                .idiag_states = sockets->has_listeners ? others : 1U << TCP_LISTEN};
            ask(table, &request, sizeof(request), true, visit_inet, sockets);
        }
        sockets->has_all = sockets->has_listeners;
        sockets->has_listeners = true;
    }
    const uint64_t *index = hash_map_find(&sockets->by_inode, inode);
    return index ? &sockets->list.items[*index] : NULL;
}

static void visit_details(const struct nlmsghdr *answer, void *is_unanswered)
{
    /* The C library's struct ends before these. */
    struct {
        struct tcp_info basic;
        uint64_t pacing[2], bytes_acked, bytes_received;
    } info = {0};
    int left = (int)answer->nlmsg_len - (int)NLMSG_LENGTH(sizeof(struct inet_diag_msg));
    for (const struct rtattr *field =
             (const void *)((const struct inet_diag_msg *)NLMSG_DATA(answer) + 1);
         RTA_OK(field, left); field = RTA_NEXT(field, left))
        if (field->rta_type == INET_DIAG_INFO)
            memcpy(&info, RTA_DATA(field), MIN(sizeof(info), RTA_PAYLOAD(field)));
    // The times are in the past, and the handshake counts as one byte.
    *(bool *)is_unanswered =
        info.bytes_acked > 1 && info.basic.tcpi_last_data_sent >= SLOW_ANSWER_MS &&
        (!info.bytes_received || info.basic.tcpi_last_data_sent < info.basic.tcpi_last_data_recv);
}

static bool is_loopback_or_same(const struct inet_socket *socket)
{
    const uint32_t *remote = socket->remote.address;
    return !memcmp(remote, socket->local.address, sizeof(socket->local.address)) ||
           (remote[2] == htonl(0xffff) && ntohl(remote[3]) >> 24 == 127);
}

/* The socket at its other end, if that is on this machine, and how the two stand. */
static void relate_tcp(struct socket_table *table, const struct inet_socket *own,
                       struct socket_ends *ends, struct text *state)
{
    static const char *const states[] = {[TCP_ESTABLISHED] = "established",
                                         [TCP_SYN_SENT] = "connecting",
                                         [TCP_CLOSE_WAIT] = "closed by its peer"};
    const struct inet_sockets *sockets = &table->tcp;
    const uint64_t *index = key_map_find(&sockets->by_ends, key_of_ends(&own->remote, &own->local));
    const struct inet_socket *peer = index ? &sockets->list.items[*index] : NULL;
    ends->is_outgoing = !key_map_find(&sockets->listeners, KEY(own->local.port));
    ends->is_connecting = own->state == TCP_SYN_SENT;
    ends->peer_inode = peer ? peer->inode : 0;
    ends->in_flight = peer && own->state == TCP_ESTABLISHED && peer->unacknowledged;

    // A connection gets its inode when it is accepted.
    index = key_map_find(&sockets->listeners, key_of_ends(&own->remote, &own->remote))
                ?: key_map_find(&sockets->listeners, KEY(own->remote.port));
    const struct inet_socket *listener = index ? &sockets->list.items[*index] : NULL;
    if (listener && listener->unread && !ends->peer_inode && (peer || is_loopback_or_same(own))) {
        ends->is_unaccepted = true;
        ends->peer_inode = listener->inode;
    }
    struct inet_diag_req_v2 request = {own->family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1),
                                       .id = own->id};
    if (ends->is_outgoing && own->state == TCP_ESTABLISHED)
        ask(table, &request, sizeof(request), false, visit_details, &ends->is_unanswered);
    ends->is_ignored = ends->is_unanswered && peer && peer->unread;

    text_printf(state, "%s, %s", ends->is_outgoing ? "outgoing" : "incoming",
                own->state < ARRAY_SIZE(states) && states[own->state] ? states[own->state]
                                                                      : "closing");
    text_add(state, ends->is_unaccepted && !peer ? " to a full queue"
                    : ends->is_unanswered        ? ", no answer yet"
                                                 : "");
    add_queued(state, own->unread, "bytes unread");
    add_queued(state, ends->is_connecting ? 0 : own->unacknowledged, "bytes queued to send");
    add_queued(state, peer ? peer->unread : 0, "bytes unread by its peer");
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

static struct socket_ends nameless(const char *text)
{
    return (struct socket_ends){text, text, ""};
}

static struct socket_ends inet_ends(struct socket_table *table, bool is_tcp, uint64_t inode,
                                    struct arena *arena)
{
    const struct inet_socket *own = find_inet(table, is_tcp ? &table->tcp : &table->udp,
                                              is_tcp ? IPPROTO_TCP : IPPROTO_UDP, inode);
    const char *protocol = is_tcp ? "TCP" : "UDP";
    if (!own)
        return nameless(arena_printf(arena, "%s socket", protocol));
    AUTO_TEXT struct text local = {0}, remote = {0}, state = {0};
    add_endpoint(&local, &own->local);
    add_endpoint(&remote, &own->remote);
    struct socket_ends ends = {.is_outgoing = own->remote.port};
    if (is_tcp && own->remote.port)
        relate_tcp(table, own, &ends, &state);
    else if (is_tcp)
        add_queued(&state, own->unread, "connections not yet accepted");
    ends.text = arena_printf(arena, "%s %s%s%s", protocol, local.bytes,
                             own->remote.port ? " -> " : "", own->remote.port ? remote.bytes : "");
    ends.peer = arena_printf(arena, "%s %s %s", protocol,
                             ends.is_outgoing   ? "to"
                             : own->remote.port ? "client of"
                                                : "listening on",
                             ends.is_outgoing ? remote.bytes : local.bytes);
    ends.state = arena_strdup(arena, text_string(&state));
    return ends;
}

struct socket_ends socket_table_ends(struct socket_table *table, const char *protocol,
                                     uint64_t inode, struct arena *arena)
{
    if (starts_with(protocol, "UNIX"))
        return unix_ends(table, inode, arena);
    // Multipath TCP shows its first path under the same inode.
    protocol += starts_with(protocol, "MPTCP") ? strlen("MP") : 0;
    if (starts_with(protocol, "TCP") || starts_with(protocol, "UDP"))
        return inet_ends(table, protocol[0] == 'T', inode, arena);
    return nameless(arena_printf(arena, "%s%ssocket", protocol, protocol[0] ? " " : ""));
}
