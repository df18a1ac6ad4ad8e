/* One pass over the processes' descriptors, the likeliest processes first. */
#include "diagnose/holders/holders.h"

#include "base/clock.h"
#include "base/guard.h"
#include "diagnose/holders/file_locks.h"
#include "diagnose/holders/in_transit.h"
#include "diagnose/holders/unseen.h"
#include "diagnose/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/*
 * A pipe with a holder that can go on is part of no finding, so further holders are only nice to
 * have. Once that is so of all waits, the search ends after about this many more system calls.
 */
#define CALLS_FOR_COMPLETENESS 150
#define MAX_HINTS 4096
#define CALLS_PER_PROCESS 6
/* Peers that are only named, and can be part of no finding, get this many in all. */
#define CALLS_FOR_NAMES 20000

/* One thing that any number of waiters need. */
struct demand {
    const struct need *need;
    pid_t waiting_pid;
    struct tids holders;
    bool is_guess;                 /* some holder may have another object of the kind */
    bool is_met;                   /* it has a holder that can go on */
    const struct waiter *answered; /* one with this need alone, whose holders are set */
    struct demand *same_inode;
};

struct search {
    struct process_table *processes;
    const struct waiters *waiters;
    VECTOR(struct demand *) demands;
    struct hash_map by_inode;
    size_t unmet; /* demands */
    bool wants_paths;
    bool only_names;
    size_t calls; /* since the last demand was met */
    struct holder_hints found;
    struct hash_map searched;
    struct tids fds;
    struct tids refused; /* processes whose descriptors we may not read */
    struct open_sockets sockets;
    bool cut_short;
};

static bool same_need(const struct need *left, const struct need *right)
{
    if (left->kind != right->kind || left->device != right->device || left->id != right->id)
        return false;
    return left->kind != NEED_FILE_UNLOCK ||
           (left->fd == right->fd && left->lock.family == right->lock.family &&
            left->lock.exclusive == right->lock.exclusive &&
            left->lock.first == right->lock.first && left->lock.last == right->lock.last);
}

static struct demand *demand_for(struct search *search, const struct waiter *waiter,
                                 const struct need *need)
{
    pid_t pid = search->processes->report->processes.items[waiter->process].pid;
    struct demand *first = hash_map_pointer(&search->by_inode, need->inode), *demand;
    for (demand = first; demand; demand = demand->same_inode) {
        if (demand->waiting_pid == pid && same_need(demand->need, need))
            return demand;
    }
    demand = xmalloc(sizeof(*demand));
    *demand = (struct demand){.need = need, .waiting_pid = pid, .same_inode = first};
    hash_map_put(&search->by_inode, need->inode, (uintptr_t)demand);
    vector_push(&search->demands, demand);
    search->unmet++;
    search->wants_paths |= need->device != 0;
    return demand;
}

struct candidate {
    pid_t pid;
    pid_t live_tid;
    int directory;
    int fd;
    char name[32]; /* of its link, in `directory` */
    struct open_file file;
};

/* Only a descriptor's details say which terminal or mount it serves. */
static bool serves(const struct search *search, struct demand *demand,
                   const struct candidate *candidate)
{
    const struct need *need = demand->need;
    const char *key = need->kind == NEED_PTY_MASTER ? "tty-index:" : "fuse_connection:";
    AUTO_FREE(char) name = xasprintf("fdinfo/%d", candidate->fd);
    char text[4 * KIB];
    proc_read_short(search->processes->proc, candidate->live_tid, name, text, sizeof(text));
    const char *number = strstr(text, key);
    if (number || need->kind == NEED_PTY_MASTER)
        return number && strtol(number + strlen(key), NULL, 10) == need->id;
    demand->is_guess = true;
    memset(text, 0, sizeof(text));
    proc_read_short(search->processes->proc, candidate->live_tid, "cmdline", text, sizeof(text));
    return memmem(text, sizeof(text), need->hint, strlen(need->hint));
}

static bool meets(const struct search *search, struct demand *demand,
                  const struct candidate *candidate)
{
    const struct need *need = demand->need;
    if (need->kind == NEED_PTY_MASTER || need->kind == NEED_FUSE_SERVER)
        return serves(search, demand, candidate);
    if (need->device != candidate->file.device ||
        (need->kind == NEED_SOCKET_PEER) != (candidate->file.kind == OPEN_SOCKET))
        return false;
    if (need->kind == NEED_FILE_UNLOCK)
        return descriptor_blocks(search->processes->proc, candidate->live_tid, candidate->fd,
                                 demand->waiting_pid, need);
    // The link's mode is the descriptor's.
    struct stat link;
    return need->kind == NEED_SOCKET_PEER ||
           (!fstatat(candidate->directory, candidate->name, &link, AT_SYMLINK_NOFOLLOW) &&
            (link.st_mode & (need->kind == NEED_WRITER ? S_IWUSR : S_IRUSR)));
}

static bool rules_out_findings(struct search *search, const struct demand *demand, pid_t holder)
{
    if (demand->need->kind == NEED_FILE_UNLOCK)
        return false;
    if (process_table_is_reported(search->processes, holder))
        return hash_map_find(&search->waiters->going_on, (uint64_t)holder);
    return !process_table_holder(search->processes, holder, 0).stopped;
}

static void offer(struct search *search, const struct candidate *candidate)
{
    struct demand *demand = hash_map_pointer(&search->by_inode, candidate->file.inode);
    bool is_holder = false;
    for (; demand; demand = demand->same_inode) {
        if (!meets(search, demand, candidate))
            continue;
        is_holder = true;
        vector_push(&demand->holders.list, candidate->pid);
        if (!demand->is_met && rules_out_findings(search, demand, candidate->pid)) {
            demand->is_met = true;
            search->unmet--;
            search->calls = 0;
        }
    }
    if (is_holder && search->found.list.count < MAX_HINTS)
        vector_push(&search->found.list, (struct holder_hint){candidate->pid, candidate->fd});
}

/* False, with errno, if the link cannot be read. */
static bool examine(struct search *search, struct candidate *candidate)
{
    search->calls++;
    if (!open_file_read(candidate->directory, candidate->name, &candidate->file))
        return false;
    if (candidate->file.kind == OPEN_SOCKET)
        vector_push(&search->sockets.list,
                    (struct open_socket){candidate->pid, candidate->live_tid, candidate->fd,
                                         candidate->file.inode});
    if (search->wants_paths)
        open_file_identify(candidate->directory, candidate->name, &candidate->file);
    if (candidate->file.inode)
        offer(search, candidate);
    return true;
}

static bool must_end(struct search *search)
{
    search->cut_short |= (!search->unmet && search->calls > CALLS_FOR_COMPLETENESS) ||
                         (search->only_names && search->calls > CALLS_FOR_NAMES) ||
                         deadline_passed(search->processes->deadline);
    return search->cut_short;
}

/* A process whose main thread has exited shows its descriptors only under another thread. */
static pid_t other_thread(struct search *search, pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "%d/task", pid);
    // A directory's links: its own two, and one for each thread.
    if (fstatat(search->processes->proc, path, &status, 0) || status.st_nlink <= 3)
        return 0;
    AUTO_CLOSE int task_dir = proc_open(search->processes->proc, pid, "task");
    AUTO_OWNER(struct tids, list) threads = {0};
    return proc_list(task_dir, &threads) && threads.list.count > 1 ? threads.list.items[1] : 0;
}

/* Returns how many descriptors the thread has. */
static size_t search_thread(struct search *search, pid_t pid, pid_t tid)
{
    AUTO_CLOSE int directory = proc_open(search->processes->proc, tid, "fd");
    if (directory < 0 && errno == EACCES)
        vector_push(&search->refused.list, pid);
    if (directory < 0 || !proc_list(directory, &search->fds))
        return 0;
    struct candidate candidate;
    candidate.pid = pid;
    candidate.live_tid = tid;
    candidate.directory = directory;
    VECTOR_EACH (fd, &search->fds.list) {
        // Of what we inherited, we will use only our output.
        if (must_end(search) || (*fd > STDERR_FILENO && pid == guard_supervisor()))
            break;
        candidate.fd = *fd;
        snprintf(candidate.name, sizeof(candidate.name), "%d", *fd);
        if (!examine(search, &candidate) && errno == EACCES) {
            vector_push(&search->refused.list, pid);
            break;
        }
    }
    return search->fds.list.count;
}

static void search_process(struct search *search, pid_t pid)
{
    // Our supervisor has all that we inherited, and is the one that the user knows.
    bool is_worker = pid == getpid() && pid != guard_supervisor();
    if (pid <= 0 || is_worker || hash_map_find(&search->searched, (uint64_t)pid) ||
        must_end(search))
        return;
    hash_map_put(&search->searched, (uint64_t)pid, 1);
    search->calls += CALLS_PER_PROCESS;
    pid_t tid = search_thread(search, pid, pid) ? 0 : other_thread(search, pid);
    if (tid)
        search_thread(search, pid, tid);
}

/* Returns whether the hints make a search needless. */
static bool follow_hints(struct search *search, const struct holder_hints *hints)
{
    struct candidate candidate = {.directory = search->processes->proc};
    struct proc_status status = {0};
    VECTOR_EACH (hint, &hints->list) {
        // The ID may have passed to a thread of another process.
        if (status.tgid != hint->pid &&
            (!proc_read_status(candidate.directory, hint->pid, &status) ||
             status.tgid != hint->pid))
            continue;
        candidate.pid = candidate.live_tid = hint->pid;
        candidate.fd = hint->fd;
        snprintf(candidate.name, sizeof(candidate.name), "%d/fd/%d", hint->pid, hint->fd);
        examine(search, &candidate);
    }
    return !search->unmet;
}

/* The other end of a pipe is with a relative, as a rule, and relatives have nearby IDs. */
static void search_all(struct search *search)
{
    const struct report *report = search->processes->report;
    VECTOR_EACH (process, &report->processes)
        search_process(search, process->pid);
    search_process(search, report->processes.items->ppid);
    if (search->cut_short)
        return;

    const struct tids *pids = process_table_pids(search->processes);
    pid_t centre = report->processes.items->pid;
    size_t above = 0;
    while (above < pids->list.count && pids->list.items[above] < centre)
        above++;
    for (size_t below = above; (below || above < pids->list.count) && !search->cut_short;) {
        if (above < pids->list.count)
            search_process(search, pids->list.items[above++]);
        if (below)
            search_process(search, pids->list.items[--below]);
    }
}

static void answer(struct search *search, struct waiter *waiter, bool saw_all)
{
    struct demand *demand = demand_for(search, waiter, waiter->needs);
    const struct waiter *twin = waiter->need_count == 1 ? demand->answered : NULL;
    if (twin && !((twin->wait->ended_by ^ waiter->wait->ended_by) & ~BY_OUTSIDER)) {
        share_holders(waiter, twin);
        return;
    }
    if (waiter->need_count == 1)
        demand->answered = waiter;

    AUTO_OWNER(struct tids, list) holders = {0};
    for (size_t i = 0; i < waiter->need_count; i++) {
        demand = demand_for(search, waiter, &waiter->needs[i]);
        // Whoever has the other end of this one cannot be seen, and can end the wait.
        if (!demand->holders.list.count && demand->need->kind != NEED_FILE_UNLOCK &&
            !wait_ends_by(waiter->wait, BY_OTHER_EVENT))
            return;
        saw_all =
            saw_all && !demand->is_guess &&
            !unseen_process_may_hold(search->processes, &search->refused, waiter, demand->need);
        VECTOR_EACH (pid, &demand->holders.list)
            vector_push(&holders.list, *pid);
    }
    if (!holders.list.count && demand->need->kind == NEED_FILE_UNLOCK &&
        !wait_ends_by(waiter->wait, BY_OTHER_EVENT) &&
        !deadline_passed(search->processes->deadline)) {
        add_listed_lock_owners(search->processes, demand->waiting_pid, demand->need, &holders);
        saw_all = false;
    }
    process_table_set_holders(search->processes, waiter, &holders, saw_all);
}

/* The search finds a hinted descriptor a second time. */
static void replace_hints(struct holder_hints *hints, const struct holder_hints *found)
{
    struct hash_map seen = {0};
    hints->list.count = 0;
    VECTOR_EACH (hint, &found->list) {
        uint64_t key = (uint64_t)hint->pid << 32 | (uint32_t)hint->fd;
        if (!hash_map_find(&seen, key))
            vector_push(&hints->list, *hint);
        hash_map_put(&seen, key, 1);
    }
    hash_map_free(&seen);
}

void find_descriptor_holders(struct process_table *processes, struct waiters *waiters)
{
    struct search search = {processes, waiters, .only_names = true};
    VECTOR_EACH (waiter, &waiters->list) {
        for (size_t i = 0; i < waiter->need_count && waiter->needs->fd >= 0; i++) {
            demand_for(&search, waiter, &waiter->needs[i]);
            search.only_names &= wait_ends_by(waiter->wait, BY_OTHER_EVENT);
        }
    }
    if (!search.demands.count)
        return;

    search.cut_short = waiters->hints && follow_hints(&search, waiters->hints);
    search_all(&search);
    // Only a demand that nobody can meet makes a finding, and is worth this look.
    bool saw_all = !search.cut_short && !(search.unmet && !search.only_names &&
                                          descriptor_may_be_in_transit(processes, &search.sockets));
    VECTOR_EACH (waiter, &waiters->list) {
        if (waiter->need_count && waiter->needs->fd >= 0)
            answer(&search, waiter, saw_all);
    }

    if (waiters->hints)
        replace_hints(waiters->hints, &search.found);

    VECTOR_EACH (demand, &search.demands) {
        vector_free(&(*demand)->holders.list);
        free(*demand);
    }
    vector_free(&search.demands);
    vector_free(&search.found.list);
    vector_free(&search.fds.list);
    vector_free(&search.refused.list);
    vector_free(&search.sockets.list);
    hash_map_free(&search.by_inode);
    hash_map_free(&search.searched);
}
