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

static void look_up_socket(struct scene *scene, const struct open_file *file,
                           struct descriptor *descriptor)
{
    struct descriptor_table *table = scene->descriptors;
    char path[96], protocol[32] = "";
    snprintf(path, sizeof(path), "/proc/self/fd/%d/fd/%d", scene->target->memory_dir,
             descriptor->fd);
    if (optional_syscall(SYS_getxattr, path, "system.sockprotoname", protocol,
                         sizeof(protocol) - 1) < 0)
        protocol[0] = '\0';
    if (!table->sockets)
        table->sockets = socket_table_new(scene->target, scene->deadline);
    struct socket_ends ends =
        socket_table_ends(table->sockets, protocol, file->inode, scene->arena);
    if (socket_table_failure(table->sockets))
        warnings_add(&scene->process->warnings, WARNING_NOTE, "socket_peers_unknown",
                     "the addresses and peers of sockets are unknown, so a deadlock through one "
                     "would be missed: %s",
                     socket_table_failure(table->sockets));
    descriptor->name = ends.text;
    descriptor->inode = ends.peer_inode;
    descriptor->socket = arena_copy(scene->arena, &ends, sizeof(ends));
}

/* Until it is connected, only the call's argument says where to. */
static void describe_unix_connect(struct scene *scene, struct waiter *waiter, int fd)
{
    struct {
        struct sockaddr_un address;
        char end;
    } name = {0};
    if (!scene_read(scene, waiter->syscall.argument[1], &name,
                    MIN(waiter->syscall.argument[2], sizeof(name.address))) ||
        name.address.sun_family != AF_UNIX)
        return;
    name.address.sun_path[0] = (char)(name.address.sun_path[0] ?: '@');
    struct wait *wait = waiter->wait;
    wait->object = arena_printf(scene->arena, "Unix socket -> %s", name.address.sun_path);
    wait->description =
        arena_printf(scene->arena, "in connect(fd %d = %s), whose queue is full", fd, wait->object);
    wait->relation = "not yet accepted by";
    uint64_t listener =
        socket_table_unix_listener(scene->descriptors->sockets, name.address.sun_path);
    if (listener)
        scene_set_needs(scene, waiter, &(struct need){NEED_SOCKET_PEER, fd, 0, listener}, 1);
}

static void refine_socket(struct scene *scene, struct waiter *waiter,
                          const struct descriptor *descriptor)
{
    const struct socket_ends *socket = descriptor->socket;
    struct wait *wait = waiter->wait;
    bool connects = waiter->call->flags & CALL_CONNECTS,
         sends = connects || waiter->call->flags & CALL_WRITES;
    enum socket_timeout timeout =
        socket_timeout_of(&scene->descriptors->lender, scene->target, descriptor->fd,
                          sends ? SO_SNDTIMEO : SO_RCVTIMEO);
    wait->timed = timeout == SOCKET_TIMED;
    waiter->doubtful |= timeout == SOCKET_TIMEOUT_UNKNOWN;
    wait->stalled = socket->is_unanswered || socket->is_unaccepted;
    wait->relation = socket->is_unaccepted ? "not yet accepted by" : NULL;
    if (connects && descriptor->inode)
        scene_set_needs(scene, waiter,
                        &(struct need){NEED_SOCKET_PEER, descriptor->fd, 0, descriptor->inode}, 1);
    if (connects && starts_with(socket->text, "Unix"))
        describe_unix_connect(scene, waiter, descriptor->fd);
    else if (*socket->state)
        wait->description = arena_printf(scene->arena, "%s, %s", wait->description, socket->state);
    if (wait->timed)
        wait->description = arena_printf(scene->arena, "%s, with a timeout", wait->description);
}

static void refine_file(struct scene *scene, struct waiter *waiter,
                        const struct descriptor *descriptor)
{
    describe_file_system(scene, waiter, descriptor->name);
}

static void refine_terminal(struct scene *scene, struct waiter *waiter,
                            const struct descriptor *descriptor)
{
    struct wait *wait = waiter->wait;
    if (waiter->call->flags & CALL_READS) {
        // A program opens /dev/tty to ask its user something, whatever its input is.
        wait->stalled = same_string(descriptor->name, "/dev/tty") && descriptor->fd > STDERR_FILENO;
        wait->description = arena_printf(
            scene->arena, "waiting for input at a prompt on the terminal %s", descriptor->name);
    } else if (waiter->call->flags & CALL_WRITES) {
        wait->description = arena_printf(
            scene->arena, "waiting to write to the terminal %s, which is full or stopped",
            descriptor->name);
        wait->relation = "its master held by";
        waiter->doubtful = true;
        if (starts_with(descriptor->name, "/dev/pts/"))
            scene_set_needs(
                scene, waiter,
                &(struct need){NEED_PTY_MASTER, descriptor->fd, 0, PTY_MASTER_KEY,
                               (pid_t)strtol(path_basename(descriptor->name), NULL, 10)},
                1);
    }
}

static void look_up_path(struct scene *scene, const struct open_file *file,
                         struct descriptor *descriptor)
{
    descriptor->name = arena_strdup(scene->arena, file->link);
    descriptor->open_to_all = file->kind == OPEN_FIFO && !file->unlinked;
}

/* "pipe:[123]", "anon_inode:[eventfd]" or "anon_inode:inotify". */
static void look_up_nameless(struct scene *scene, const struct open_file *file,
                             struct descriptor *descriptor)
{
    const char *name = file->link;
    name += starts_with(name, "anon_inode:") ? strlen("anon_inode:") : 0;
    name += *name == '[';
    descriptor->name = arena_strndup(scene->arena, name, strcspn(name, ":]"));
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

const struct descriptor *descriptor_at(struct scene *scene, const struct waiter *waiter, int fd)
{
    if (!scene->descriptors)
        scene->descriptors = xcalloc(1, sizeof(*scene->descriptors));
    struct descriptor *descriptor = hash_map_pointer(&scene->descriptors->by_fd, (uint64_t)fd);
    if (descriptor)
        return descriptor;
    descriptor = arena_alloc(scene->arena, sizeof(*descriptor));
    *descriptor = (struct descriptor){&kinds[OPEN_OTHER], fd};

    char link[32];
    snprintf(link, sizeof(link), "fd/%d", fd);
    struct open_file file;
    if (deadline_passed(scene->deadline) || !open_file_read(scene->target->memory_dir, link, &file))
        return descriptor;
    open_file_identify(scene->target->memory_dir, link, &file);
    if (waiter && !scene_still_waits(scene, waiter))
        return descriptor;

    hash_map_put(&scene->descriptors->by_fd, (uint64_t)fd, (uintptr_t)descriptor);
    *descriptor = (struct descriptor){&kinds[file.kind], fd, file.device, file.inode, file.size};
    descriptor->kind->look_up(scene, &file, descriptor);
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
