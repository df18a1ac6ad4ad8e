#include "diagnose/waits/descriptors.h"

#include "base/file.h"
#include "diagnose/waits/descriptor_table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>

#define MAX_POLLED 4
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
        descriptor->open_to_all || (descriptor->in_flight && direction == FOR_READING);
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
    if (descriptor->kind->find_timeout)
        descriptor->kind->find_timeout(scene, waiter);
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
        const struct descriptor *descriptor = descriptor_at(scene, waiter, entry->fd);
        add_descriptor(arguments, descriptor);
        all_known &= !!(entry->events & (POLLIN | POLLOUT));
        if (entry->events & POLLIN)
            all_known &= need_other_end(waiter, descriptor, FOR_READING, &needs[need_count++]);
        if (entry->events & POLLOUT)
            all_known &= need_other_end(waiter, descriptor, FOR_WRITING, &needs[need_count++]);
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
