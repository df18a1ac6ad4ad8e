#include "diagnose/waits/traffic.h"

#include "base/file.h"
#include "diagnose/waits/descriptor_table.h"
#include "target/proc.h"
#include "target/proc_root.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* A dump that is not compared with another has less use for them. */
#define MOST_DESCRIPTORS 16384
#define MOST_DESCRIPTORS_ALONE 256
#define MOST_THREADS 256
#define MOST_RELATIVES 16

struct sockets {
    VECTOR(const struct descriptor *) list;
    bool are_all;
};

static bool is_compared(const struct process_dump *dump)
{
    return vector_last(&dump->process->threads)->after.known;
}

static void list_sockets(struct process_dump *dump, struct sockets *sockets)
{
    struct traffic *traffic = &dump->process->traffic;
    AUTO_CLOSE int directory =
        openat(dump->target->memory_dir, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_OWNER(struct tids, list) fds = {0};
    size_t most = is_compared(dump) ? MOST_DESCRIPTORS : MOST_DESCRIPTORS_ALONE;
    traffic->is_known = proc_list_first(directory, most, &fds);
    sockets->are_all = fds.list.count < most;
    // From Linux 6.2 on, the directory's size is their number.
    struct stat status;
    dump->process->vitals.descriptors = sockets->are_all                 ? fds.list.count
                                        : fstat(directory, &status) == 0 ? (uint64_t)status.st_size
                                                                         : 0;
    VECTOR_EACH (fd, &fds.list) {
        char name[16];
        struct open_file file;
        snprintf(name, sizeof(name), "%d", *fd);
        sockets->are_all &= !deadline_passed(dump->deadline);
        if (deadline_passed(dump->deadline) || !open_file_read(directory, name, &file))
            continue;
        const struct descriptor *socket =
            file.kind == OPEN_SOCKET ? descriptor_at(dump, NULL, *fd) : NULL;
        // One that was closed while it was read tells as little as one that was never seen.
        struct open_file now;
        if (socket && socket->socket && !socket->socket->is_counted &&
            !(open_file_read(directory, name, &now) && same_string(now.link, file.link)))
            continue;
        if (socket && socket->socket)
            vector_push(&sockets->list, socket);
        // A runtime opens the kernel's files on its own account.
        else if (!socket && !string_matches(file.link, LIST("/proc/*", "/sys/*")))
            traffic->fingerprint += hash_string(0, file.link);
        traffic->is_partial |= ends_with(file.link, "[io_uring]");
    }
    traffic->is_partial |= !sockets->are_all;
}

/* The runtime's own threads read and write whatever the program does. */
static uint64_t bytes_of_threads(struct process_dump *dump)
{
    const struct report_process *process = dump->process;
    uint64_t bytes = 0;
    if (process->threads.count > MOST_THREADS)
        return proc_read_bytes(dump->target->memory_dir, 0);
    VECTOR_EACH (thread, &process->threads) {
        const struct report_stack *stack = report_stack_at(process, thread->stack);
        if (!stack || stack->has_own_frames || thread->tid == process->pid)
            bytes += proc_read_bytes(dump->target->task_dir, thread->tid);
    }
    return bytes;
}

/* Returns whether the client waits, or may. */
static bool add_client(struct traffic *traffic, const struct socket_ends *client)
{
    int64_t wait = client->is_counted ? MAX(client->since_received, MILLISECOND) : 0;
    enum last_sender sender = client->is_counted && client->last_sender != SENDER_PROBABLY_SELF
                                  ? client->last_sender
                                  : SENDER_UNKNOWN;
    if (sender != SENDER_PEER && sender != SENDER_UNKNOWN)
        return false;
    traffic->has_unix_clients |= !client->is_counted;
    traffic->received += sender == SENDER_PEER ? client->taken : 0;
    backlog_add(client->unread          ? &traffic->unread
                : sender == SENDER_PEER ? &traffic->unanswered
                                        : &traffic->uncertain,
                wait);
    return true;
}

static void add_demand(struct traffic *traffic, const struct sockets *sockets)
{
    struct hash_map wanted = {0};
    VECTOR_EACH (descriptor, &sockets->list) {
        const struct socket_ends *socket = (*descriptor)->socket;
        traffic->unaccepted.count += socket->queue.count;
        traffic->unaccepted.longest = MAX(traffic->unaccepted.longest, socket->queue.longest);
        traffic->first_in_line += socket->first_in_line;
        // With some clients unseen, so would be the answers that they get.
        if (socket->queue.count ||
            (sockets->are_all && socket->role == SOCKET_INCOMING && add_client(traffic, socket) &&
             (socket->unread || socket->last_sender == SENDER_PEER)))
            hash_map_put(&wanted, socket->service, true);
    }
    VECTOR_EACH (descriptor, &sockets->list) {
        const struct socket_ends *socket = (*descriptor)->socket;
        if (socket->role == SOCKET_INCOMING && socket->given &&
            hash_map_find(&wanted, socket->service)) {
            traffic->since_answer = traffic->has_answered
                                        ? MIN(traffic->since_answer, socket->since_sent)
                                        : socket->since_sent;
            traffic->has_answered = true;
        }
        int64_t asked = socket_unanswered(socket, true);
        bool follows =
            traffic->unanswered.count && asked <= traffic->unanswered.longest + SLOW_ANSWER;
        traffic->awaited += follows && asked;
        traffic->was_answered |= follows && asked && socket->taken;
        traffic->ignored += follows && socket->is_ignored;
    }
    hash_map_free(&wanted);
}

static void list_listeners(struct process_dump *dump, const struct sockets *sockets)
{
    AUTO_VECTOR(struct listener) listeners = {0};
    VECTOR_EACH (descriptor, &sockets->list) {
        const struct socket_ends *socket = (*descriptor)->socket;
        if (socket->queue_limit)
            vector_push(&listeners,
                        (struct listener){socket->text, socket->unread, socket->queue_limit});
    }
    dump->process->vitals.listener_count = listeners.count;
    dump->process->vitals.listeners =
        listeners.count
            ? arena_copy(dump->arena, listeners.items, listeners.count * sizeof(struct listener))
            : NULL;
}

static bool is_deaf(const struct report_thread *thread)
{
    if (!thread->wait)
        return thread->state == THREAD_ZOMBIE;
    enum syscall_decoder decoder = syscall_info_named(thread->wait->syscall)->decoder;
    bool watches = decoder == DECODE_NOTHING || decoder == DECODE_DESCRIPTOR ||
                   decoder == DECODE_POLL || decoder == DECODE_SELECT || decoder == DECODE_EPOLL ||
                   decoder == DECODE_IO_URING || decoder == DECODE_RESTART;
    return !watches || wait_has(thread->wait, WAIT_DEAF);
}

/* An inherited descriptor keeps its number, unless it becomes the child's input. */
static bool is_shared_with(struct process_dump *dump, int proc, pid_t relative, int fd)
{
    char link[48];
    struct open_file own, theirs;
    snprintf(link, sizeof(link), "fd/%d", fd);
    if (!open_file_read(dump->target->memory_dir, link, &own))
        return true;
    for (int i = 0; i < 2; i++) {
        snprintf(link, sizeof(link), "%d/fd/%d", relative, i ? STDIN_FILENO : fd);
        if (open_file_read(proc, link, &theirs) && same_string(own.link, theirs.link))
            return true;
    }
    return false;
}

/* Then the client may well be the other's, as with sshd's two processes. */
static bool shares_a_client(struct process_dump *dump, const struct sockets *sockets)
{
    char children[256];
    pid_t relatives[MOST_RELATIVES] = {dump->process->ppid};
    size_t count = 1;
    proc_read_short(dump->target->task_dir, dump->process->pid, "children", children,
                    sizeof(children));
    for (char *at = children;
         count < MOST_RELATIVES && (relatives[count] = (pid_t)strtol(at, &at, 10));)
        count++;
    AUTO_CLOSE int proc = proc_root_open();
    VECTOR_EACH (descriptor, &sockets->list)
        for (size_t i = 0; (*descriptor)->socket->role == SOCKET_INCOMING && i < count; i++)
            if (is_shared_with(dump, proc, relatives[i], (*descriptor)->fd))
                return true;
    return false;
}

void read_traffic(struct process_dump *dump)
{
    struct traffic *traffic = &dump->process->traffic;
    AUTO_OWNER(struct sockets, list) sockets = {0};
    if (!dump->process->threads.count)
        return;
    list_sockets(dump, &sockets);
    VECTOR_EACH (descriptor, &sockets.list) {
        const struct socket_ends *socket = (*descriptor)->socket;
        if (socket->given || socket->taken)
            traffic->fingerprint +=
                hash_mix(hash_string(socket->taken, socket->text), socket->given);
        // Output goes through write, which is counted.
        int fd = (*descriptor)->fd;
        traffic->is_partial |= !socket->is_counted && fd != STDOUT_FILENO && fd != STDERR_FILENO;
    }
    add_demand(traffic, &sockets);
    list_listeners(dump, &sockets);

    traffic->is_deaf = traffic->unanswered.count || traffic->uncertain.count;
    VECTOR_EACH (thread, &dump->process->threads)
        traffic->is_deaf &= is_deaf(thread);
    traffic->is_deaf = traffic->is_deaf && !shares_a_client(dump, &sockets);
    traffic->fingerprint += is_compared(dump) ? bytes_of_threads(dump) : 0;
}
