#include "diagnose/waits/descriptor_table.h"

#include "base/clock.h"
#include "base/syscall_filter.h"
#include "diagnose/waits/mounts.h"
#include "target/socket_option.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

struct descriptor_table {
    struct hash_map by_fd;
    struct socket_table *sockets;
    struct socket_lender lender;
};

static void look_up_socket(struct process_dump *dump, const struct open_file *file,
                           struct descriptor *descriptor)
{
    struct descriptor_table *table = dump->descriptors;
    char path[96], protocol[32] = "";
    snprintf(path, sizeof(path), "/proc/self/fd/%d/fd/%d", dump->target->memory_dir,
             descriptor->fd);
    if (optional_syscall(SYS_getxattr, path, "system.sockprotoname", protocol,
                         sizeof(protocol) - 1) < 0)
        protocol[0] = '\0';
    if (!table->sockets)
        table->sockets = socket_table_new(dump->target, dump->deadline);
    struct socket_ends ends = socket_table_ends(table->sockets, protocol, file->inode, dump->arena);
    if (table->sockets->diag.failure)
        warnings_add(&dump->process->warnings, WARNING_NOTE, "socket_peers_unknown",
                     "the addresses and peers of sockets are unknown, so a deadlock through one "
                     "would be missed: %s",
                     table->sockets->diag.failure);
    descriptor->name = ends.text;
    descriptor->inode = ends.peer_inode;
    descriptor->socket = arena_copy(dump->arena, &ends, sizeof(ends));
}

/* Until it is connected, only the call's argument says where to. */
static void describe_unix_connect(struct process_dump *dump, struct waiter *waiter, int fd)
{
    struct {
        struct sockaddr_un address;
        char end;
    } name = {0};
    if (!dump_read(dump, waiter->syscall.argument[1], &name,
                   MIN(waiter->syscall.argument[2], sizeof(name.address))) ||
        name.address.sun_family != AF_UNIX)
        return;
    name.address.sun_path[0] = (char)(name.address.sun_path[0] ?: '@');
    struct wait *wait = waiter->wait;
    wait->object = arena_printf(dump->arena, "Unix socket -> %s", name.address.sun_path);
    wait->detail = arena_printf(dump->arena, "fd %d = %s", fd, wait->object);
    wait->words = "in connect({detail}), whose queue is full";
    wait->relation = "not yet accepted by";
    uint64_t listener =
        unix_socket_listener(&dump->descriptors->sockets->local, name.address.sun_path);
    if (listener)
        waiter_set_needs(dump, waiter, &(struct need){NEED_SOCKET_PEER, fd, 0, listener}, 1);
}

void note_request(struct wait *wait, const struct socket_ends *socket)
{
    wait->unanswered = MAX(wait->unanswered, socket_unanswered(socket, true));
    wait->peer = socket->role == SOCKET_OUTGOING ? socket->peer : NULL;
    wait->silent =
        wait->peer && socket->is_counted ? MIN(socket->since_sent, socket->since_received) : 0;
    wait_mark(wait, WAIT_ASKS, socket->role == SOCKET_OUTGOING);
    wait_mark(wait, WAIT_STALLED, wait->unanswered);
}

bool may_bring_clients(const struct descriptor *descriptor)
{
    const struct socket_ends *socket = descriptor->socket;
    return socket ? socket->role == SOCKET_LISTENING || socket->role == SOCKET_INCOMING
                  : !descriptor->name || same_string(descriptor->name, "eventpoll");
}

static void refine_socket(struct process_dump *dump, struct waiter *waiter,
                          const struct descriptor *descriptor)
{
    const struct socket_ends *socket = descriptor->socket;
    struct wait *wait = waiter->wait;
    bool connects = waiter->call->flags & CALL_CONNECTS,
         sends = connects || waiter->call->flags & CALL_WRITES;
    enum socket_timeout timeout =
        socket_timeout_of(&dump->descriptors->lender, dump->target, descriptor->fd,
                          sends ? SO_SNDTIMEO : SO_RCVTIMEO);
    wait_may_end(wait, BY_TIMEOUT, timeout == SOCKET_TIMED);
    wait_may_end(waiter->wait, BY_UNNAMED_TASK, timeout == SOCKET_TIMEOUT_UNKNOWN);
    if (!sends)
        note_request(wait, socket);
    // A client that is slow to read is not the server's fault.
    wait_mark(wait, WAIT_ASKS, sends && socket->role == SOCKET_INCOMING);
    wait_mark(wait, WAIT_STALLED, socket->is_unaccepted);
    wait->relation = socket->is_unaccepted ? "not yet accepted by" : NULL;
    if (connects && descriptor->inode)
        waiter_set_needs(dump, waiter,
                         &(struct need){NEED_SOCKET_PEER, descriptor->fd, 0, descriptor->inode}, 1);
    if (connects && starts_with(socket->text, "Unix"))
        describe_unix_connect(dump, waiter, descriptor->fd);
    else if (*socket->state)
        wait_remark(dump->arena, wait, ", %s", socket->state);
    if (wait_is_timed(wait))
        wait_remark(dump->arena, wait, ", with a timeout");
}

static void refine_file(struct process_dump *dump, struct waiter *waiter,
                        const struct descriptor *descriptor)
{
    describe_file_system(dump, waiter, descriptor->name);
}

static void refine_terminal(struct process_dump *dump, struct waiter *waiter,
                            const struct descriptor *descriptor)
{
    struct wait *wait = waiter->wait;
    if (waiter->call->flags & CALL_READS) {
        // A program opens /dev/tty to ask its user something, whatever its input is.
        wait_mark(wait, WAIT_STALLED,
                  same_string(descriptor->name, "/dev/tty") && descriptor->fd > STDERR_FILENO);
        wait->words = "waiting for input at a prompt on the terminal {object}";
    } else if (waiter->call->flags & CALL_WRITES) {
        wait->words = "waiting to write to the terminal {object}, which is full or stopped";
        wait->relation = "its master held by";
        waiter->wait->ended_by |= BY_UNNAMED_TASK;
        if (starts_with(descriptor->name, "/dev/pts/"))
            waiter_set_needs(
                dump, waiter,
                &(struct need){NEED_PTY_MASTER, descriptor->fd, 0, PTY_MASTER_KEY,
                               (pid_t)strtol(path_basename(descriptor->name), NULL, 10)},
                1);
    }
}

static void look_up_path(struct process_dump *dump, const struct open_file *file,
                         struct descriptor *descriptor)
{
    descriptor->name = arena_strdup(dump->arena, file->link);
    descriptor->open_to_all = file->kind == OPEN_FIFO && !file->unlinked;
}

/* "pipe:[123]", "anon_inode:[eventfd]" or "anon_inode:inotify". */
static void look_up_nameless(struct process_dump *dump, const struct open_file *file,
                             struct descriptor *descriptor)
{
    const char *name = file->link;
    name += starts_with(name, "anon_inode:") ? strlen("anon_inode:") : 0;
    name += *name == '[';
    descriptor->name = arena_strndup(dump->arena, name, strcspn(name, ":]"));
}

static const struct descriptor_kind kinds[] = {
    [OPEN_OTHER] = {NULL, "", look_up_nameless},
    [OPEN_PATH] = {NULL, "", look_up_path, refine_file},
    [OPEN_TERMINAL] = {"terminal", "", look_up_path, refine_terminal},
    [OPEN_PTY_MASTER] = {NULL, "", look_up_path},
    [OPEN_FUSE_DEVICE] = {NULL, "", look_up_path},
    [OPEN_PIPE] = {"pipe", "", look_up_nameless, NULL, {NEED_WRITER, NEED_READER}},
    [OPEN_FIFO] = {"pipe", "FIFO ", look_up_path, NULL, {NEED_WRITER, NEED_READER}},
    [OPEN_SOCKET] =
        {"socket", "", look_up_socket, refine_socket, {NEED_SOCKET_PEER, NEED_SOCKET_PEER}},
};

const struct descriptor *descriptor_at(struct process_dump *dump, const struct waiter *waiter,
                                       int fd)
{
    if (!dump->descriptors)
        dump->descriptors = xcalloc(1, sizeof(*dump->descriptors));
    struct descriptor *descriptor = hash_map_pointer(&dump->descriptors->by_fd, (uint64_t)fd);
    if (descriptor)
        return descriptor;
    descriptor = arena_alloc(dump->arena, sizeof(*descriptor));
    *descriptor = (struct descriptor){&kinds[OPEN_OTHER], fd};

    char link[32];
    snprintf(link, sizeof(link), "fd/%d", fd);
    struct open_file file;
    if (deadline_passed(dump->deadline) || !open_file_read(dump->target->memory_dir, link, &file))
        return descriptor;
    open_file_identify(dump->target->memory_dir, link, &file);
    if (waiter && !waiter_still_waits(dump, waiter))
        return descriptor;

    hash_map_put(&dump->descriptors->by_fd, (uint64_t)fd, (uintptr_t)descriptor);
    *descriptor = (struct descriptor){&kinds[file.kind], fd, file.device, file.inode, file.size};
    descriptor->kind->look_up(dump, &file, descriptor);
    return descriptor;
}

void descriptor_table_free(struct descriptor_table *table)
{
    if (!table)
        return;
    hash_map_free(&table->by_fd);
    socket_table_free(table->sockets);
    socket_lender_close(&table->lender);
    free(table);
}
