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
    wait_may_end(waiter->wait, BY_UNNAMED_TASK,
                 descriptor->open_to_all || (descriptor->socket && descriptor->socket->in_flight &&
                                             direction == FOR_READING));
    return true;
}

void describe_transfer(struct process_dump *dump, struct waiter *waiter)
{
    struct wait *wait = waiter->wait;
    uint64_t size = syscall_argument(&waiter->syscall, waiter->call->size);
    enum direction direction = waiter->call->flags & CALL_READS    ? FOR_READING
                               : waiter->call->flags & CALL_WRITES ? FOR_WRITING
                                                                   : FOR_NEITHER;
    const struct descriptor *descriptor =
        descriptor_at(dump, waiter, (int)waiter->syscall.argument[0]);
    wait->object = descriptor->name;
    wait_mark(wait, WAIT_DEAF, direction == FOR_WRITING || !may_bring_clients(descriptor));
    if (descriptor->kind->wait_kind)
        wait_set(wait, WAIT_PEER, descriptor->kind->wait_kind, WORDS_OF_CALL);
    struct need need;
    if (need_other_end(waiter, descriptor, direction, &need))
        waiter_set_needs(dump, waiter, &need, 1);

    AUTO_TEXT struct text arguments = {0};
    add_descriptor(&arguments, descriptor);
    if (size) {
        text_add(&arguments, ", ");
        text_add_count(&arguments, size);
        text_add(&arguments, size == 1 ? " byte" : " bytes");
    }
    wait->detail = arena_strdup(dump->arena, arguments.bytes);
    if (descriptor->kind->refine)
        descriptor->kind->refine(dump, waiter, descriptor);
}

/* A pipe's two ends have consecutive numbers, unless they have been moved. */
static bool is_own_pipe(struct process_dump *dump, const struct descriptor *descriptor)
{
    return descriptor->open_to_all ||
           (same_string(descriptor->name, "pipe") &&
            descriptor_at(dump, NULL, descriptor->fd + 1)->inode == descriptor->inode);
}

static bool describe_polled(struct process_dump *dump, struct waiter *waiter,
                            const struct pollfd *polled, size_t count, struct text *arguments)
{
    if (count > MAX_POLLED) {
        text_add_count(arguments, count);
        text_add(arguments, " descriptors: ");
        describe_many(dump, waiter, polled, count, arguments);
        return false;
    }
    struct wait *wait = waiter->wait;
    struct need needs[2 * MAX_POLLED];
    size_t need_count = 0;
    bool all_known = true, is_deaf = true;
    const struct socket_ends *asked = NULL;

    for (const struct pollfd *entry = polled; entry < polled + count; entry++) {
        const struct descriptor *descriptor = descriptor_at(dump, waiter, entry->fd);
        const struct socket_ends *socket = descriptor->socket;
        add_descriptor(arguments, descriptor);
        if (socket && *socket->state)
            text_printf(arguments, " (%s)", socket->state);
        is_deaf &= !may_bring_clients(descriptor);
        // A client library often adds a descriptor by which another thread can wake it.
        if (socket && entry->events & POLLIN && (count == 1 || socket_unanswered(socket, false)))
            asked = socket;
        wait_mark(wait, WAIT_STALLED | WAIT_ASKS, socket && socket->is_ignored);
        wait->relation =
            socket && socket->is_unaccepted && count == 1 ? "not yet accepted by" : NULL;
        all_known &= !!(entry->events & (POLLIN | POLLOUT));
        // A poll with a timeout is how an idle event loop looks, so its pipes are not worth a
        // search.
        for (enum direction direction = FOR_READING; direction <= FOR_WRITING; direction++) {
            if (!(entry->events & (direction == FOR_READING ? POLLIN : POLLOUT)))
                continue;
            bool is_known = (socket || !wait_is_timed(wait)) &&
                            need_other_end(waiter, descriptor, direction, &needs[need_count]);
            need_count += is_known;
            all_known &= is_known;
        }
    }
    wait_mark(wait, WAIT_DEAF, is_deaf);
    wait->peer = asked ? asked->peer : NULL;
    if (asked && is_deaf)
        note_request(wait, asked);
    wait_may_end(wait, BY_OTHER_EVENT, !all_known || wait_is_timed(wait));
    if (all_known || wait_has(wait, WAIT_STALLED))
        waiter_set_needs(dump, waiter, needs, need_count);
    return count == 1 && waiter->call->signal_mask &&
           is_own_pipe(dump, descriptor_at(dump, waiter, polled->fd));
}

bool describe_poll(struct process_dump *dump, struct waiter *waiter, struct text *arguments)
{
    size_t count = MIN((uint32_t)waiter->syscall.argument[1], MAX_READ), used = 0;
    AUTO_FREE(struct pollfd) polled = xcalloc(count + 1, sizeof(*polled));
    if (!dump_read(dump, waiter->syscall.argument[0], polled, count * sizeof(*polled)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (polled[i].fd >= 0)
            polled[used++] = polled[i];
    return describe_polled(dump, waiter, polled, used, arguments);
}

bool describe_select(struct process_dump *dump, struct waiter *waiter, struct text *arguments)
{
    static const short events[] = {POLLIN, POLLOUT, POLLPRI};
    uint8_t sets[ARRAY_SIZE(events)][MAX_SELECTED_FD / 8] = {0};
    size_t limit = (uint32_t)waiter->syscall.argument[0];
    if (limit > MAX_SELECTED_FD)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        uint64_t set = waiter->syscall.argument[i + 1];
        if (set && !dump_read(dump, set, sets[i], (limit + 7) / 8))
            return false;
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
    return describe_polled(dump, waiter, polled, count, arguments);
}

static void describe_file_lock(struct process_dump *dump, struct waiter *waiter,
                               struct file_lock lock)
{
    static const char *const families[] = {"flock", "POSIX lock", "OFD lock"};
    int fd = (int)waiter->syscall.argument[0];
    const struct descriptor *file = descriptor_at(dump, waiter, fd);
    AUTO_TEXT struct text text = {0};
    text_printf(&text, "%s %s on ", lock.exclusive ? "an exclusive" : "a shared",
                families[lock.family]);
    if (lock.last != INT64_MAX)
        text_printf(&text, "bytes %" PRId64 "-%" PRId64 " of ", lock.first, lock.last);
    else if (lock.first)
        text_printf(&text, "bytes %" PRId64 " onwards of ", lock.first);
    text_add(&text, file->name ? file->name : "a file");

    wait_set(waiter->wait, WAIT_LOCK, "file_lock", "waiting for {detail}");
    waiter->wait->object = file->name;
    waiter->wait->detail = arena_strdup(dump->arena, text.bytes);
    struct need need = {NEED_FILE_UNLOCK, fd, file->device, file->inode, .lock = lock};
    if (file->device)
        waiter_set_needs(dump, waiter, &need, 1);
}

void describe_flock(struct process_dump *dump, struct waiter *waiter)
{
    int operation = (int)waiter->syscall.argument[1];
    if (operation == LOCK_SH || operation == LOCK_EX)
        describe_file_lock(dump, waiter,
                           (struct file_lock){LOCK_FLOCK, operation == LOCK_EX, 0, INT64_MAX});
}

static bool find_origin(struct process_dump *dump, const struct waiter *waiter, int whence,
                        int64_t *origin)
{
    int fd = (int)waiter->syscall.argument[0];
    const struct descriptor *file = descriptor_at(dump, waiter, fd);
    *origin = whence == SEEK_END ? (int64_t)file->size : 0;
    if (whence != SEEK_SET && !file->device)
        return false;
    if (whence != SEEK_CUR)
        return true;
    char path[32], info[64];
    snprintf(path, sizeof(path), "fdinfo/%d", fd);
    if (file_read_short(dump->target->memory_dir, path, info, sizeof(info)) < 0 ||
        !starts_with(info, "pos:"))
        return false;
    *origin = strtoll(info + strlen("pos:"), NULL, 10);
    return true;
}

void describe_fcntl(struct process_dump *dump, struct waiter *waiter)
{
    const uint64_t *argument = waiter->syscall.argument;
    int command = (int)argument[1];
    struct flock request;
    int64_t start, end;
    if ((command != F_SETLKW && command != F_OFD_SETLKW) ||
        dump->snapshot->arch->word_size != sizeof(off_t) ||
        !dump_read(dump, argument[2], &request, sizeof(request)) ||
        !find_origin(dump, waiter, request.l_whence, &start) ||
        __builtin_add_overflow(start, request.l_start, &start) ||
        __builtin_add_overflow(start, request.l_len, &end) || MIN(start, end) < 0)
        return;
    describe_file_lock(dump, waiter,
                       (struct file_lock){
                           .family = command == F_SETLKW ? LOCK_POSIX : LOCK_OFD,
                           .exclusive = request.l_type == F_WRLCK,
                           .first = MIN(start, end),
                           .last = request.l_len ? MAX(start, end) - 1 : INT64_MAX,
                       });
}
