#include "diagnose/waits/sockets.h"

#include "base/clock.h"
#include "base/hash_map.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define MAX_DUMP_TIME (500 * MILLISECOND)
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
    uint32_t unacknowledged;
    bool established;
};

struct inet_sockets {
    bool loaded;
    VECTOR(struct inet_socket) list;
    struct hash_map by_inode;
    struct hash_map by_ends;
};

struct unix_socket {
    char name[112];
    uint32_t peer;
    bool is_stream;
};

struct unix_sockets {
    unsigned questions;
    VECTOR(struct unix_socket) list;
    struct hash_map by_inode;
};

struct socket_table {
    int64_t deadline;
    int netlink;
    struct unix_sockets local;
    struct inet_sockets tcp;
    struct inet_sockets udp;
    uint64_t reply[REPLY_SIZE / 8];
};

static int open_netlink(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* Runs in a thread of its own, so that the rest of this process stays where it is. */
static void *open_netlink_inside(void *namespace)
{
    return (void *)(intptr_t)(setns(*(int *)namespace, CLONE_NEWNET) ? -1 : open_netlink());
}

static int open_netlink_for(const struct target *target)
{
    AUTO_CLOSE int namespace = openat(target->memory_dir, "ns/net", O_RDONLY | O_CLOEXEC);
    struct stat theirs, ours;
    if (namespace < 0 || fstat(namespace, &theirs) || stat("/proc/self/ns/net", &ours) ||
        theirs.st_ino == ours.st_ino)
        return open_netlink();
    pthread_t thread;
    void *result;
    if (pthread_create(&thread, NULL, open_netlink_inside, &namespace) ||
        pthread_join(thread, &result))
        return -1;
    return (int)(intptr_t)result;
}

struct socket_table *socket_table_new(const struct target *target, int64_t deadline)
{
    struct socket_table *table = xcalloc(1, sizeof(*table));
    table->deadline = deadline;
    table->netlink = open_netlink_for(target);
    return table;
}

static void inet_sockets_free(struct inet_sockets *sockets)
{
    vector_free(&sockets->list);
    hash_map_free(&sockets->by_inode);
    hash_map_free(&sockets->by_ends);
}

void socket_table_free(struct socket_table *table)
{
    if (!table)
        return;
    cleanup_close(&table->netlink);
    vector_free(&table->local.list);
    hash_map_free(&table->local.by_inode);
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
    if (table->netlink < 0 || sendmsg(table->netlink, &message, 0) < 0)
        return;
    int64_t deadline = MIN(table->deadline, clock_now() + MAX_DUMP_TIME);
    do {
        int left = (int)recv(table->netlink, table->reply, sizeof(table->reply), MSG_DONTWAIT);
        const struct nlmsghdr *answer = (const void *)table->reply;
        for (; left > 0 && NLMSG_OK(answer, (unsigned)left); answer = NLMSG_NEXT(answer, left)) {
            if (answer->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            visit(answer, argument);
        }
        if (!dump || left < 0)
            return;
    } while (!deadline_passed(deadline));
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
    vector_push(&sockets->list, (struct unix_socket){.is_stream = entry->udiag_type != SOCK_DGRAM});
    struct unix_socket *found = vector_last(&sockets->list);
    int left = (int)(answer->nlmsg_len - NLMSG_LENGTH(sizeof(*entry)));
    for (const struct rtattr *field = (const void *)(entry + 1); RTA_OK(field, left);
         field = RTA_NEXT(field, left)) {
        size_t size = RTA_PAYLOAD(field);
        if (field->rta_type == UNIX_DIAG_PEER && size == sizeof(found->peer))
            memcpy(&found->peer, RTA_DATA(field), size);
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
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    if (inode && !hash_map_find(&sockets->by_inode, inode))
        ask(table, &request, sizeof(request), sockets->questions++ == MOST_SINGLE_QUESTIONS,
            visit_unix, sockets);
    const uint64_t *index = inode ? hash_map_find(&sockets->by_inode, inode) : NULL;
    return index ? sockets->list.items[*index] : (struct unix_socket){0};
}

static struct socket_ends unix_ends(struct socket_table *table, uint64_t inode, struct arena *arena)
{
    struct unix_socket own = find_unix(table, inode), peer = find_unix(table, own.peer);
    return (struct socket_ends){
        .text = arena_printf(arena, "Unix socket%s%s%s%s", own.name[0] ? " " : "", own.name,
                             peer.name[0] ? " -> " : "", peer.name),
        .peer_inode = own.is_stream || peer.peer == inode ? own.peer : 0,
    };
}

static struct endpoint endpoint_of(int family, const uint32_t *address, uint16_t port)
{
    struct endpoint endpoint = {{0, 0, htonl(0xffff), address[0]}, ntohs(port)};
    if (family == AF_INET6)
        memcpy(endpoint.address, address, sizeof(endpoint.address));
    return endpoint;
}

static uint64_t hash_ends(const struct endpoint *local, const struct endpoint *remote)
{
    uint64_t hash = hash_mix(local->port, (uint64_t)remote->port << 16);
    for (size_t i = 0; i < ARRAY_SIZE(local->address); i++)
        hash = hash_mix(hash, (uint64_t)local->address[i] << 32 | remote->address[i]);
    return hash;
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
        .established = entry->idiag_state == TCP_ESTABLISHED,
    };
    hash_map_put(&sockets->by_inode, found.inode, sockets->list.count);
    hash_map_put(&sockets->by_ends, hash_ends(&found.local, &found.remote), sockets->list.count);
    vector_push(&sockets->list, found);
}

static void load_inet(struct socket_table *table, struct inet_sockets *sockets, int protocol)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    // The bits above TCP_CLOSING ask for sockets that are only bound.
    uint32_t states = ((2U << TCP_CLOSING) - 1) & ~(1U << TCP_TIME_WAIT | 1U << TCP_SYN_RECV);
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        struct inet_diag_req_v2 request = {
            .sdiag_family = families[i], .sdiag_protocol = protocol, .idiag_states = states};
        ask(table, &request, sizeof(request), true, visit_inet, sockets);
    }
    sockets->loaded = true;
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

static struct socket_ends inet_ends(struct socket_table *table, bool is_tcp, uint64_t inode,
                                    struct arena *arena)
{
    struct inet_sockets *sockets = is_tcp ? &table->tcp : &table->udp;
    if (!sockets->loaded)
        load_inet(table, sockets, is_tcp ? IPPROTO_TCP : IPPROTO_UDP);
    const uint64_t *index = hash_map_find(&sockets->by_inode, inode);
    if (!index)
        return (struct socket_ends){.text = is_tcp ? "TCP socket" : "UDP socket"};

    const struct inet_socket *own = &sockets->list.items[*index];
    AUTO_TEXT struct text text = {0};
    text_add(&text, is_tcp ? "TCP " : "UDP ");
    add_endpoint(&text, &own->local);
    if (own->remote.port) {
        text_add(&text, " -> ");
        add_endpoint(&text, &own->remote);
    }
    struct socket_ends ends = {.text = arena_strdup(arena, text.bytes)};
    index = hash_map_find(&sockets->by_ends, hash_ends(&own->remote, &own->local));
    const struct inet_socket *peer = index ? &sockets->list.items[*index] : NULL;
    if (is_tcp && peer && own->remote.port &&
        !memcmp(&peer->local, &own->remote, sizeof(own->remote)) &&
        !memcmp(&peer->remote, &own->local, sizeof(own->local))) {
        ends.peer_inode = peer->inode;
        ends.in_flight = own->established && peer->unacknowledged;
    }
    return ends;
}

struct socket_ends socket_table_ends(struct socket_table *table, const char *protocol,
                                     uint64_t inode, struct arena *arena)
{
    if (starts_with(protocol, "UNIX"))
        return unix_ends(table, inode, arena);
    if (starts_with(protocol, "TCP") || starts_with(protocol, "UDP"))
        return inet_ends(table, protocol[0] == 'T', inode, arena);
    return (struct socket_ends){
        .text = arena_printf(arena, "%s%ssocket", protocol, protocol[0] ? " " : "")};
}
