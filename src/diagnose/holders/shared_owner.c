/* The owner of a lock in shared memory, who is known only by an ID in its own PID namespace. */
#include "diagnose/holders/holders.h"

#include "base/clock.h"
#include "base/file.h"
#include "target/proc_root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

struct owner_search {
    struct process_table *processes;
    const struct need *need;
    struct holder found;
    size_t count;
    bool is_blind;   /* some process would not say which namespace it is in */
    bool incomplete; /* a thread with that ID could not be checked */
};

/* A thread that does not have the memory mapped has the ID by chance. */
static void consider(struct owner_search *search, pid_t pid, pid_t tid)
{
    AUTO_TEXT struct text text = {0};
    AUTO_CLOSE int fd = proc_open(search->processes->proc, tid, "maps");
    if (fd < 0 || !file_read_fd(fd, 256 * MIB, &text)) {
        search->incomplete |= errno != ENOENT && errno != ESRCH;
        return;
    }
    struct maps maps = {0};
    maps_parse(&maps, text_string(&text), text.length);
    VECTOR_EACH (mapping, &maps.list) {
        if (mapping->inode == search->need->inode && mapping->device == search->need->device) {
            search->found = process_table_holder(search->processes, pid, tid);
            search->count++;
            break;
        }
    }
    maps_free(&maps);
}

static uint64_t pid_namespace_of(int proc, pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "%d/ns/pid", pid);
    return fstatat(proc, path, &status, 0) ? 0 : status.st_ino;
}

static void search_nested_namespaces(struct owner_search *search)
{
    struct process_table *processes = search->processes;
    uint64_t ours = pid_namespace_of(processes->proc, getpid());
    AUTO_OWNER(struct tids, list) threads = {0};
    const struct tids *pids = process_table_pids(processes);
    VECTOR_EACH (pid, &pids->list) {
        if (deadline_passed(processes->deadline)) {
            search->incomplete = true;
            return;
        }
        uint64_t theirs = pid_namespace_of(processes->proc, *pid);
        struct proc_status status;
        search->is_blind |=
            !theirs && proc_read_status(processes->proc, *pid, &status) && status.inner_id != *pid;
        if (!theirs || theirs == ours)
            continue;
        AUTO_CLOSE int task_dir = proc_open(processes->proc, *pid, "task");
        if (!proc_list(task_dir, &threads))
            continue;
        VECTOR_EACH (tid, &threads.list) {
            if (!proc_read_status(task_dir, *tid, &status))
                continue;
            search->incomplete |= !status.inner_id;
            if (status.inner_id == search->need->id && *tid != status.inner_id)
                consider(search, *pid, *tid);
        }
    }
}

void find_shared_owner(struct process_table *processes, struct waiter *waiter)
{
    const struct report_process *process = &processes->report->processes.items[waiter->process];
    struct owner_search search = {processes, waiter->needs};
    pid_t id = waiter->needs->id;
    struct proc_status status;
    bool exists = proc_read_status(processes->proc, id, &status);
    if (exists && (!status.inner_id || status.inner_id == id))
        consider(&search, status.tgid, id);
    search_nested_namespaces(&search);
    if (search.count > 1 || (!search.count && search.incomplete))
        return;
    if (!search.count)
        search.found = (struct holder){.pid = id, .tid = id, .exited = true};
    if (search.found.pid == process->pid)
        search.found.command = NULL;

    // An owner that we cannot find may live on outside our PID namespace, or have unmapped it.
    if (!search.count && exists && !process->inner_pid &&
        !process_table_holder(processes, id, id).exited)
        return;
    waiter->wait->holders =
        arena_copy(&processes->report->arena, &search.found, sizeof(search.found));
    waiter->wait->holder_count = 1;
    // Memory that has a name can be mapped from another container, where the same ID is another
    // thread's.
    bool has_name = waiter->needs->hint;
    bool saw_all =
        proc_sees_all_processes() && !(has_name && (search.incomplete || search.is_blind));
    waiter->wait->ended_by &= ~BY_OUTSIDER;
    wait_may_end(waiter->wait, BY_OUTSIDER, !saw_all && (!search.count || has_name));
}
