#include "diagnose/sockets/unix_sockets.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>

/* For one Unix socket the kernel searches them all, so after this many we ask for all at once. */
#define MOST_SINGLE_QUESTIONS 16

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
        if (field->rta_type == UNIX_DIAG_ICONS && size >= sizeof(found->first_client))
            memcpy(&found->first_client, RTA_DATA(field), sizeof(found->first_client));
        if (field->rta_type == UNIX_DIAG_NAME && size && size < sizeof(found->name)) {
            memcpy(found->name, RTA_DATA(field), size);
            if (!found->name[0])
                found->name[0] = '@';
        }
    }
}

struct unix_socket unix_socket_find(struct unix_sockets *sockets, uint64_t inode)
{
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = UINT32_MAX,
                                    .udiag_ino = (uint32_t)inode,
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER |
                                                  UDIAG_SHOW_RQLEN | UDIAG_SHOW_ICONS,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    if (inode && !hash_map_find(&sockets->by_inode, inode))
        sock_diag_ask(sockets->diag, &request, sizeof(request),
                      sockets->questions++ == MOST_SINGLE_QUESTIONS, visit_unix, sockets);
    const uint64_t *index = inode ? hash_map_find(&sockets->by_inode, inode) : NULL;
    return index ? sockets->list.items[*index] : (struct unix_socket){0};
}

static void load_listeners(struct unix_sockets *sockets)
{
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = 1U << TCP_LISTEN,
                                    .udiag_show =
                                        UDIAG_SHOW_NAME | UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN};
    if (!sockets->has_listeners)
        sock_diag_ask(sockets->diag, &request, sizeof(request), true, visit_unix, sockets);
    sockets->has_listeners = true;
}

/* One of the two may have spelled the path from its own directory. Only a full queue makes one
 * wait. */
uint64_t unix_socket_listener(struct unix_sockets *sockets, const char *name)
{
    load_listeners(sockets);
    uint64_t found = 0;
    VECTOR_EACH (socket, &sockets->list) {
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

struct socket_ends unix_socket_ends(struct unix_sockets *sockets, uint64_t inode,
                                    struct arena *arena)
{
    struct unix_socket own = unix_socket_find(sockets, inode),
                       peer = unix_socket_find(sockets, own.peer);
    struct socket_ends ends = {.peer_inode = own.is_stream || peer.peer == inode ? own.peer : 0};
    // Only a listing tells a socket that is gone from a kernel that cannot answer.
    if (!own.inode)
        load_listeners(sockets);
    if (own.is_stream && own.state == TCP_ESTABLISHED && !own.peer) {
        load_listeners(sockets);
        const uint64_t *listener = hash_map_find(&sockets->unaccepted, inode);
        ends.is_unaccepted = ends.is_ignored = listener;
        peer = unix_socket_find(sockets, ends.peer_inode = listener ? *listener : 0);
    }
    ends.role = own.state == TCP_LISTEN                    ? SOCKET_LISTENING
                : peer.name[0]                             ? SOCKET_OUTGOING
                : own.name[0] && own.is_stream && own.peer ? SOCKET_INCOMING
                                                           : SOCKET_OTHER;
    ends.service = hash_string(0, own.name);
    ends.unread = own.queues.udiag_rqueue;
    ends.queue_limit = ends.role == SOCKET_LISTENING ? own.queues.udiag_wqueue : 0;
    if (ends.role == SOCKET_LISTENING && ends.unread) {
        // A client that has given up has no inode. Then only a shorter queue shows progress.
        ends.first_in_line = own.first_client;
        ends.queue.count = ends.unread;
    }
    ends.text = arena_printf(arena, "Unix socket%s%s%s%s", own.name[0] ? " " : "", own.name,
                             peer.name[0] ? " -> " : "", peer.name);
    ends.peer =
        own.state == TCP_LISTEN ? arena_printf(arena, "listening on %s", own.name) : ends.text;
    AUTO_TEXT struct text state = {0};
    socket_add_queued(&state, own.queues.udiag_rqueue,
                      own.state == TCP_LISTEN ? "connections not yet accepted" : "bytes unread");
    if (own.is_stream && peer.state != TCP_LISTEN)
        socket_add_queued(&state, peer.queues.udiag_rqueue, "bytes unread by its peer");
    ends.state = arena_strdup(arena, text_string(&state));
    return ends;
}

void unix_sockets_free(struct unix_sockets *sockets)
{
    vector_free(&sockets->list);
    hash_map_free(&sockets->by_inode);
    hash_map_free(&sockets->unaccepted);
}
