#include "diagnose/waits/descriptor_table.h"

#include "base/clock.h"
#include "diagnose/waits/sockets.h"
#include "target/socket_option.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/xattr.h>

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
    if (getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) < 0)
        protocol[0] = '\0';
    if (!table->sockets)
        table->sockets = socket_table_new(scene->target, scene->deadline);
    struct socket_ends ends =
        socket_table_ends(table->sockets, protocol, file->inode, scene->arena);
    descriptor->name = ends.text;
    descriptor->inode = ends.peer_inode;
    descriptor->in_flight = ends.in_flight;
}

static void find_socket_timeout(struct scene *scene, struct waiter *waiter)
{
    bool sends = waiter->call->flags & (CALL_WRITES | CALL_CONNECTS);
    enum socket_timeout timeout =
        socket_timeout_of(&scene->descriptors->lender, scene->target,
                          (int)waiter->syscall.argument[0], sends ? SO_SNDTIMEO : SO_RCVTIMEO);
    waiter->wait->timed = timeout == SOCKET_TIMED;
    waiter->doubtful |= timeout == SOCKET_TIMEOUT_UNKNOWN;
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
    [OPEN_PATH] = {NULL, "", look_up_path},
    [OPEN_PIPE] = {"pipe", "", look_up_nameless, NULL, {NEED_WRITER, NEED_READER}},
    [OPEN_FIFO] = {"pipe", "FIFO ", look_up_path, NULL, {NEED_WRITER, NEED_READER}},
    [OPEN_SOCKET] =
        {"socket", "", look_up_socket, find_socket_timeout, {NEED_SOCKET_PEER, NEED_SOCKET_PEER}},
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
    if (!scene_still_waits(scene, waiter))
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
