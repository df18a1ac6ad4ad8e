#include "diagnose/waits/descriptors.h"

#include "base/clock.h"
#include "base/file.h"
#include "diagnose/open_file.h"
#include "diagnose/waits/sockets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#define MAX_POLLED 4
#define MAX_SELECTED_FD 1024

struct descriptor {
    enum open_file_kind kind;
    dev_t device;
    uint64_t inode; /* of a socket: its peer's, or 0 */
    uint64_t size;
    const char *name; /* or NULL */
    bool open_to_all; /* a FIFO that another process may yet open */
    bool in_flight;
};

static void look_up_socket(struct scene *scene, const char *link, struct descriptor *descriptor)
{
    char path[96], protocol[32] = "";
    snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", scene->target->memory_dir, link);
    if (getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) < 0)
        protocol[0] = '\0';
    if (!scene->sockets)
        scene->sockets = socket_table_new(scene->target, scene->deadline);
    struct socket_ends ends =
        socket_table_ends(scene->sockets, protocol, descriptor->inode, scene->arena);
    descriptor->name = ends.text;
    descriptor->inode = ends.peer_inode;
    descriptor->in_flight = ends.in_flight;
}

static const char *plain_name(struct scene *scene, const struct open_file *file)
{
    if (file->kind == OPEN_PIPE)
        return "pipe";
    if (!starts_with(file->link, "anon_inode:"))
        return arena_strdup(scene->arena, file->link);
    const char *name = file->link + strlen("anon_inode:");
    name += *name == '[';
    return arena_strndup(scene->arena, name, strcspn(name, "]"));
}

static const struct descriptor *look_up(struct scene *scene, const struct waiter *waiter, int fd)
{
    static const struct descriptor unknown;
    struct descriptor *descriptor = hash_map_pointer(&scene->descriptors, (uint64_t)fd);
    if (descriptor)
        return descriptor;

    char link[32];
    snprintf(link, sizeof(link), "fd/%d", fd);
    struct open_file file;
    if (deadline_passed(scene->deadline) || !open_file_read(scene->target->memory_dir, link, &file))
        return &unknown;
    open_file_identify(scene->target->memory_dir, link, &file);
    if (!scene_still_waits(scene, waiter))
        return &unknown;

    descriptor = arena_alloc(scene->arena, sizeof(*descriptor));
    hash_map_put(&scene->descriptors, (uint64_t)fd, (uintptr_t)descriptor);
    *descriptor = (struct descriptor){file.kind, file.device, file.inode, file.size,
                                      .open_to_all = file.kind == OPEN_FIFO && !file.unlinked};
    if (file.kind == OPEN_SOCKET)
        look_up_socket(scene, link, descriptor);
    else
        descriptor->name = plain_name(scene, &file);
    return descriptor;
}

static void add_descriptor(struct text *text, int fd, const struct descriptor *descriptor)
{
    text_printf(text, "%sfd %d", text->length ? ", " : "", fd);
    if (descriptor->name)
        text_printf(text, " = %s%s", descriptor->kind == OPEN_FIFO ? "FIFO " : "",
                    descriptor->name);
}

/* False if no process on this machine is known to be at the other end. */
static bool need_other_end(struct waiter *waiter, int fd, const struct descriptor *descriptor,
                           enum direction direction, struct need *need)
{
    if (direction == FOR_NEITHER || !descriptor->inode || descriptor->kind == OPEN_PATH)
        return false;
    enum need_kind kind = descriptor->kind == OPEN_SOCKET ? NEED_SOCKET_PEER
                          : direction == FOR_READING      ? NEED_WRITER
                                                          : NEED_READER;
    *need = (struct need){kind, fd, descriptor->device, descriptor->inode};
    waiter->doubtful |=
        descriptor->open_to_all || (descriptor->in_flight && direction == FOR_READING);
    return true;
}

void describe_transfer(struct scene *scene, struct waiter *waiter, enum direction direction,
                       uint64_t size)
{
    struct report_wait *wait = waiter->wait;
    int fd = (int)waiter->syscall.argument[0];
    const struct descriptor *descriptor = look_up(scene, waiter, fd);
    wait->object = descriptor->name;
    if (descriptor->kind == OPEN_PIPE || descriptor->kind == OPEN_FIFO)
        wait->kind = "pipe";
    if (descriptor->kind == OPEN_SOCKET) {
        wait->kind = "socket";
        bool sends = direction == FOR_WRITING || same_string(wait->syscall, "connect");
        enum socket_timeout timeout =
            socket_timeout_of(&scene->lender, scene->target, fd, sends ? SO_SNDTIMEO : SO_RCVTIMEO);
        wait->timed = timeout == SOCKET_TIMED;
        waiter->doubtful |= timeout == SOCKET_TIMEOUT_UNKNOWN;
    }
    struct need need;
    if (need_other_end(waiter, fd, descriptor, direction, &need))
        scene_set_needs(scene, waiter, &need, 1);

    AUTO_TEXT struct text arguments = {0};
    add_descriptor(&arguments, fd, descriptor);
    if (size) {
        text_add(&arguments, ", ");
        text_add_count(&arguments, size);
        text_add(&arguments, size == 1 ? " byte" : " bytes");
    }
    wait->description = arena_printf(scene->arena, "in %s(%s%s)", wait->syscall, arguments.bytes,
                                     wait->timed ? ", with a timeout" : "");
}

static void describe_polled(struct scene *scene, struct waiter *waiter, const struct pollfd *polled,
                            size_t count, struct text *arguments)
{
    if (count > MAX_POLLED) {
        text_add_count(arguments, count);
        text_add(arguments, " descriptors");
        return;
    }
    struct need needs[2 * MAX_POLLED];
    size_t need_count = 0;
    bool all_known = true;
    for (const struct pollfd *entry = polled; entry < polled + count; entry++) {
        if (entry->fd < 0)
            continue;
        const struct descriptor *descriptor = look_up(scene, waiter, entry->fd);
        add_descriptor(arguments, entry->fd, descriptor);
        all_known &= !!(entry->events & (POLLIN | POLLOUT));
        if (entry->events & POLLIN)
            all_known &=
                need_other_end(waiter, entry->fd, descriptor, FOR_READING, &needs[need_count++]);
        if (entry->events & POLLOUT)
            all_known &=
                need_other_end(waiter, entry->fd, descriptor, FOR_WRITING, &needs[need_count++]);
    }
    // A poll with a timeout is how an idle event loop looks, and not worth a search.
    if (all_known && need_count && !waiter->wait->timed)
        scene_set_needs(scene, waiter, needs, need_count);
}

void describe_poll(struct scene *scene, struct waiter *waiter, struct text *arguments)
{
    struct pollfd polled[MAX_POLLED];
    size_t count = (uint32_t)waiter->syscall.argument[1];
    if (count > MAX_POLLED ||
        scene_read(scene, waiter->syscall.argument[0], polled, count * sizeof(*polled)))
        describe_polled(scene, waiter, polled, count, arguments);
}

void describe_select(struct scene *scene, struct waiter *waiter, struct text *arguments)
{
    static const short events[] = {POLLIN, POLLOUT, POLLPRI};
    uint8_t sets[ARRAY_SIZE(events)][MAX_SELECTED_FD / 8] = {0};
    size_t limit = (uint32_t)waiter->syscall.argument[0];
    if (limit > MAX_SELECTED_FD)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        uint64_t set = waiter->syscall.argument[i + 1];
        if (set && !scene_read(scene, set, sets[i], (limit + 7) / 8))
            return;
    }
    struct pollfd polled[MAX_POLLED];
    size_t count = 0;
    for (size_t fd = 0; fd < limit; fd++) {
        struct pollfd entry = {.fd = (int)fd};
        for (size_t i = 0; i < ARRAY_SIZE(events); i++)
            entry.events |= sets[i][fd / 8] >> fd % 8 & 1 ? events[i] : 0;
        if (entry.events && count++ < MAX_POLLED)
            polled[count - 1] = entry;
    }
    describe_polled(scene, waiter, polled, count, arguments);
}

static void describe_file_lock(struct scene *scene, struct waiter *waiter, struct file_lock lock)
{
    static const char *const families[] = {"flock", "POSIX lock", "OFD lock"};
    int fd = (int)waiter->syscall.argument[0];
    const struct descriptor *file = look_up(scene, waiter, fd);
    AUTO_TEXT struct text text = {0};
    text_printf(&text, "waiting for %s %s on ", lock.exclusive ? "an exclusive" : "a shared",
                families[lock.family]);
    if (lock.last != INT64_MAX)
        text_printf(&text, "bytes %" PRId64 "-%" PRId64 " of ", lock.first, lock.last);
    else if (lock.first)
        text_printf(&text, "bytes %" PRId64 " onwards of ", lock.first);
    text_add(&text, file->name ? file->name : "a file");

    waiter->wait->kind = "file_lock";
    waiter->wait->object = file->name;
    waiter->wait->description = arena_strdup(scene->arena, text.bytes);
    struct need need = {NEED_FILE_UNLOCK, fd, file->device, file->inode, .lock = lock};
    if (file->device)
        scene_set_needs(scene, waiter, &need, 1);
}

void describe_flock(struct scene *scene, struct waiter *waiter)
{
    int operation = (int)waiter->syscall.argument[1];
    if (operation == LOCK_SH || operation == LOCK_EX)
        describe_file_lock(scene, waiter,
                           (struct file_lock){LOCK_FLOCK, operation == LOCK_EX, 0, INT64_MAX});
}

static bool find_origin(struct scene *scene, const struct waiter *waiter, int whence,
                        int64_t *origin)
{
    int fd = (int)waiter->syscall.argument[0];
    const struct descriptor *file = look_up(scene, waiter, fd);
    *origin = whence == SEEK_END ? (int64_t)file->size : 0;
    if (whence != SEEK_SET && !file->device)
        return false;
    if (whence != SEEK_CUR)
        return true;
    char path[32], info[64];
    snprintf(path, sizeof(path), "fdinfo/%d", fd);
    if (file_read_short(scene->target->memory_dir, path, info, sizeof(info)) < 0 ||
        !starts_with(info, "pos:"))
        return false;
    *origin = strtoll(info + strlen("pos:"), NULL, 10);
    return true;
}

void describe_fcntl(struct scene *scene, struct waiter *waiter)
{
    const uint64_t *argument = waiter->syscall.argument;
    int command = (int)argument[1];
    struct flock request;
    int64_t start, end;
    if ((command != F_SETLKW && command != F_OFD_SETLKW) ||
        !scene_read(scene, argument[2], &request, sizeof(request)) ||
        !find_origin(scene, waiter, request.l_whence, &start) ||
        __builtin_add_overflow(start, request.l_start, &start) ||
        __builtin_add_overflow(start, request.l_len, &end) || MIN(start, end) < 0)
        return;
    describe_file_lock(scene, waiter,
                       (struct file_lock){
                           .family = command == F_SETLKW ? LOCK_POSIX : LOCK_OFD,
                           .exclusive = request.l_type == F_WRLCK,
                           .first = MIN(start, end),
                           .last = request.l_len ? MAX(start, end) - 1 : INT64_MAX,
                       });
}
