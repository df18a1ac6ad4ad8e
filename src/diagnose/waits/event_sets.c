#include "diagnose/waits/event_sets.h"

#include "base/file.h"
#include "diagnose/waits/descriptor_table.h"
#include "report/intern.h"
#include "target/proc.h"

#include <stdio.h>

#define MOST_EXAMINED 256
#define MOST_CLASSES 5
#define MOST_PEERS 8
/* The kernel keeps an epoll locked while it lists it, and the target would wait for that. */
#define MOST_LISTED 16384

struct member_class {
    int urgency; /* the lowest first */
    size_t number, count;
};

static int compare_classes(const void *left_item, const void *right_item)
{
    const struct member_class *left = left_item, *right = right_item;
    return left->urgency != right->urgency ? left->urgency - right->urgency
                                           : compare_u64(left->number, right->number);
}

/* What the process itself has asked for explains a hang best. */
static int describe_member(struct text *text, const struct descriptor *descriptor)
{
    const struct socket_ends *socket = descriptor->socket;
    text_add(text, socket ? socket->peer : descriptor->name ? descriptor->name : "unknown");
    if (!socket)
        return 3;
    const char *trouble = socket->is_unaccepted              ? " (not yet accepted)"
                          : socket->is_connecting            ? " (connecting)"
                          : socket_unanswered(socket, false) ? " (no answer yet)"
                                                             : NULL;
    text_add(text, trouble ?: "");
    return trouble ? 0 : socket->role == SOCKET_OUTGOING ? 1 : 2;
}

void describe_many(struct process_dump *dump, struct waiter *waiter, const struct pollfd *polled,
                   size_t count, struct text *arguments)
{
    struct intern_table words = {0};
    AUTO_VECTOR(struct member_class) classes = {0};
    AUTO_TEXT struct text text = {0};
    struct need needs[MOST_PEERS];
    size_t need_count = 0, shown = 0;
    bool is_deaf = count <= MOST_EXAMINED;
    const struct socket_ends *asked = NULL;
    // The newest descriptors come last, and a stalled request is among those.
    for (size_t i = count - MIN(count, MOST_EXAMINED); i < count; i++) {
        const struct descriptor *descriptor = descriptor_at(dump, NULL, polled[i].fd);
        text_truncate(&text, 0);
        int urgency = describe_member(&text, descriptor);
        size_t number = intern(&words, text.bytes);
        if (number >= classes.count)
            vector_push(&classes, (struct member_class){urgency, number});
        if (!classes.items[number].count++ && urgency == 0 && descriptor->inode &&
            need_count < MOST_PEERS)
            needs[need_count++] =
                (struct need){NEED_SOCKET_PEER, descriptor->fd, 0, descriptor->inode};
        wait_mark(waiter->wait, WAIT_STALLED | WAIT_ASKS,
                  descriptor->socket && descriptor->socket->is_ignored);
        is_deaf &= !may_bring_clients(descriptor);
        asked = urgency == 0 ? descriptor->socket : asked;
    }
    wait_mark(waiter->wait, WAIT_DEAF, is_deaf);
    waiter->wait->peer = asked ? asked->peer : NULL;
    if (asked && is_deaf)
        note_request(waiter->wait, asked);
    vector_sort(&classes, compare_classes);
    for (size_t i = 0; i < MIN(classes.count, MOST_CLASSES); shown += classes.items[i++].count) {
        text_add(arguments, i ? ", " : "");
        if (classes.items[i].count > 1)
            text_printf(arguments, "%zu × ", classes.items[i].count);
        text_add(arguments, words.strings.items[classes.items[i].number]);
    }
    if (shown < count)
        text_printf(arguments, " and %zu more", count - shown);
    intern_table_free(&words);
    waiter->wait->ended_by |= BY_OTHER_EVENT;
    waiter->wait->relation = need_count ? "no answer from" : NULL;
    waiter_set_needs(dump, waiter, needs, need_count);
}

static bool read_details(struct process_dump *dump, int fd, struct text *details)
{
    char path[32];
    snprintf(path, sizeof(path), "fdinfo/%d", fd);
    return !dump->target->core && file_read(dump->target->memory_dir, path, 4 * MIB, details);
}

static int compare_fds(const void *left, const void *right)
{
    return ((const struct pollfd *)left)->fd - ((const struct pollfd *)right)->fd;
}

void describe_epoll(struct process_dump *dump, struct waiter *waiter, struct text *arguments)
{
    int fd = (int)waiter->syscall.argument[0];
    text_printf(arguments, "fd %d", fd);
    const struct waiter *twin = hash_map_pointer(&dump->event_sets, (uint64_t)fd);
    struct proc_status status;
    AUTO_TEXT struct text details = {0}, summary = {0};
    if (!twin) {
        if (!proc_read_status(dump->target->task_dir, dump->target->live_tid, &status) ||
            status.descriptor_slots > MOST_LISTED || !read_details(dump, fd, &details) ||
            !waiter_still_waits(dump, waiter))
            return;
        AUTO_VECTOR(struct pollfd) members = {0};
        for (const char *at = details.bytes; (at = strstr(at, "tfd:")); at++)
            vector_push(&members, (struct pollfd){(int)strtol(at + strlen("tfd:"), NULL, 10)});
        vector_sort(&members, compare_fds);
        struct waiter *first = arena_alloc(dump->arena, sizeof(*first));
        first->wait = arena_alloc(dump->arena, sizeof(*first->wait));
        describe_many(dump, first, members.items, members.count, &summary);
        first->wait->detail = arena_strdup(dump->arena, summary.bytes);
        hash_map_put(&dump->event_sets, (uint64_t)fd, (uintptr_t)(twin = first));
    }
    if (twin->wait->detail)
        text_printf(arguments, ": %s", twin->wait->detail);
    waiter->needs = twin->needs;
    waiter->need_count = twin->need_count;
    waiter->wait->ended_by |= BY_OTHER_EVENT;
    waiter->wait->traits |= twin->wait->traits;
    waiter->wait->relation = twin->wait->relation;
    waiter->wait->peer = twin->wait->peer;
    waiter->wait->silent = twin->wait->silent;
    waiter->wait->unanswered = twin->wait->unanswered;
}

void describe_io_uring(struct process_dump *dump, struct waiter *waiter)
{
    static const char *const operations[] = {
        [1] = "readv",   [2] = "writev",   [4] = "read",    [5] = "write",    [6] = "poll",
        [9] = "sendmsg", [10] = "recvmsg", [13] = "accept", [16] = "connect", [22] = "read",
        [23] = "write",  [26] = "send",    [27] = "recv",   [0] = "other"};
    size_t counts[ARRAY_SIZE(operations)] = {0};
    int fd = (int)waiter->syscall.argument[0];
    AUTO_TEXT struct text details = {0}, text = {0};
    // The kernel lists the requests that wait for a descriptor, but not which one.
    const char *at = read_details(dump, fd, &details) ? strstr(details.bytes, "PollList:") : NULL;
    for (; at && (at = strstr(at, " op=")); at++) {
        unsigned long code = strtoul(at + strlen(" op="), NULL, 10);
        counts[code < ARRAY_SIZE(operations) && operations[code] ? code : 0]++;
    }
    text_printf(&text, "fd %d", fd);
    const char *separator = ": pending ";
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        if (counts[i])
            text_printf(&text, "%s%zu %s", separator, counts[i], operations[i]);
        separator = counts[i] ? ", " : separator;
    }
    waiter->wait->detail = arena_strdup(dump->arena, text.bytes);
}
