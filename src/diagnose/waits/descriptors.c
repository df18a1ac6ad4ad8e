#include "diagnose/waits/descriptors.h"

#include "base/file.h"
#include "diagnose/waits/descriptor_table.h"
#include "diagnose/waits/event_sets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>

#define MAX_POLLED 4
#define MAX_READ (1U << 20)
#define MAX_SELECTED_FD 1024

static void add_descriptor(struct text *text, const struct descriptor *descriptor)
{
    text_printf(text, "%sfd %d", text->length ? ", " : "", descriptor->fd);
    if (descriptor->name)
        text_printf(text, " = %s%s", descriptor->kind->prefix, descriptor->name);
}

/* False if no process on this machine is known to be at the other end. */
static bool need_other_end(struct waiter *waiter, const struct descriptor *descriptor,
                           enum direction direction, struct need *need)
{
    if (direction == FOR_NEITHER || !descriptor->inode || !descriptor->kind->wait_kind)
        return false;
    *need = (struct need){descriptor->kind->needs[direction], descriptor->fd, descriptor->device,
                          descriptor->inode};
    waiter->doubtful |=
        descriptor->open_to_all ||
        (descriptor->socket && descriptor->socket->in_flight && direction == FOR_READING);
    return true;
}

void describe_transfer(struct scene *scene, struct waiter *waiter)
{
    struct wait *wait = waiter->wait;
    uint64_t size = syscall_argument(&waiter->syscall, waiter->call->size);
    enum direction direction = waiter->call->flags & CALL_READS    ? FOR_READING
                               : waiter->call->flags & CALL_WRITES ? FOR_WRITING
                                                                   : FOR_NEITHER;
    const struct descriptor *descriptor =
        descriptor_at(scene, waiter, (int)waiter->syscall.argument[0]);
    wait->object = descriptor->name;
    if (descriptor->kind->wait_kind)
        wait_set_kind(wait, WAIT_PEER, descriptor->kind->wait_kind);
    struct need need;
    if (need_other_end(waiter, descriptor, direction, &need))
        scene_set_needs(scene, waiter, &need, 1);

    AUTO_TEXT struct text arguments = {0};
    add_descriptor(&arguments, descriptor);
    if (size) {
        text_add(&arguments, ", ");
        text_add_count(&arguments, size);
        text_add(&arguments, size == 1 ? " byte" : " bytes");
    }
    wait->description = arena_printf(scene->arena, "in %s(%s)", wait->syscall, arguments.bytes);
    if (descriptor->kind->refine)
        descriptor->kind->refine(scene, waiter, descriptor);
}

/* A pipe's two ends have consecutive numbers, unless they have been moved. */
static bool is_own_pipe(struct scene *scene, const struct descriptor *descriptor)
{
    return descriptor->open_to_all ||
           (same_string(descriptor->name, "pipe") &&
            descriptor_at(scene, NULL, descriptor->fd + 1)->inode == descriptor->inode);
}

static void describe_polled(struct scene *scene, struct waiter *waiter, const struct pollfd *polled,
                            size_t count, struct text *arguments)
{
    if (count > MAX_POLLED) {
        text_add_count(arguments, count);
        text_add(arguments, " descriptors: ");
        describe_many(scene, waiter, polled, count, arguments);
        return;
    }
    struct wait *wait = waiter->wait;
    struct need needs[2 * MAX_POLLED];
    size_t need_count = 0;
    bool all_known = true;
    waiter->polls_only_own_pipes = count == 1 && waiter->call->signal_mask &&
                                   is_own_pipe(scene, descriptor_at(scene, waiter, polled->fd));
    for (const struct pollfd *entry = polled; entry < polled + count; entry++) {
        const struct descriptor *descriptor = descriptor_at(scene, waiter, entry->fd);
        const struct socket_ends *socket = descriptor->socket;
        add_descriptor(arguments, descriptor);
        if (socket && *socket->state)
            text_printf(arguments, " (%s)", socket->state);
        wait->stalled |= socket && (socket->is_ignored || (count == 1 && socket->is_unanswered));
        wait->relation =
            socket && socket->is_unaccepted && count == 1 ? "not yet accepted by" : NULL;
        all_known &= !!(entry->events & (POLLIN | POLLOUT));
        // A poll with a timeout is how an idle event loop looks, so its pipes are not worth a
        // search.
        for (enum direction direction = FOR_READING; direction <= FOR_WRITING; direction++) {
            if (!(entry->events & (direction == FOR_READING ? POLLIN : POLLOUT)))
                continue;
            bool is_known = (socket || !wait->timed) &&
                            need_other_end(waiter, descriptor, direction, &needs[need_count]);
            need_count += is_known;
            all_known &= is_known;
        }
    }
    wait->has_other_ends = !all_known || wait->timed;
    if (all_known || wait->stalled)
        scene_set_needs(scene, waiter, needs, need_count);
}

void describe_poll(struct scene *scene, struct waiter *waiter, struct text *arguments)
{
    size_t count = MIN((uint32_t)waiter->syscall.argument[1], MAX_READ), used = 0;
    AUTO_FREE struct pollfd *polled = xcalloc(count + 1, sizeof(*polled));
    if (!scene_read(scene, waiter->syscall.argument[0], polled, count * sizeof(*polled)))
        return;
    for (size_t i = 0; i < count; i++)
        if (polled[i].fd >= 0)
            polled[used++] = polled[i];
    describe_polled(scene, waiter, polled, used, arguments);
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
    struct pollfd polled[MAX_SELECTED_FD];
    size_t count = 0;
    for (size_t fd = 0; fd < limit; fd++) {
        struct pollfd entry = {.fd = (int)fd};
        for (size_t i = 0; i < ARRAY_SIZE(events); i++)
            entry.events |= sets[i][fd / 8] >> fd % 8 & 1 ? events[i] : 0;
        if (entry.events)
            polled[count++] = entry;
    }
    describe_polled(scene, waiter, polled, count, arguments);
}

static void describe_file_lock(struct scene *scene, struct waiter *waiter, struct file_lock lock)
{
    static const char *const families[] = {"flock", "POSIX lock", "OFD lock"};
    int fd = (int)waiter->syscall.argument[0];
    const struct descriptor *file = descriptor_at(scene, waiter, fd);
    AUTO_TEXT struct text text = {0};
    text_printf(&text, "waiting for %s %s on ", lock.exclusive ? "an exclusive" : "a shared",
                families[lock.family]);
    if (lock.last != INT64_MAX)
        text_printf(&text, "bytes %" PRId64 "-%" PRId64 " of ", lock.first, lock.last);
    else if (lock.first)
        text_printf(&text, "bytes %" PRId64 " onwards of ", lock.first);
    text_add(&text, file->name ? file->name : "a file");

    wait_set_kind(waiter->wait, WAIT_LOCK, "file_lock");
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
    const struct descriptor *file = descriptor_at(scene, waiter, fd);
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
        scene->snapshot->arch->word_size != sizeof(off_t) ||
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
