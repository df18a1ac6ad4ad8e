#include "diagnose/holders/process_table.h"

#include "base/clock.h"
#include "target/proc_root.h"
#include <fcntl.h>
#include <stdio.h>

#define MAX_SEARCH_TIME (2 * SECOND)
#define MOST_THREADS_EXAMINED 256

void process_table_init(struct process_table *processes, struct report *report, int64_t deadline)
{
    *processes = (struct process_table){
        .report = report,
        .proc = proc_root_open(),
        .deadline = MIN(deadline, clock_now() + MAX_SEARCH_TIME),
    };
    VECTOR_EACH (process, &report->processes)
        hash_map_put(&processes->reported, (uint64_t)process->pid, 1);
}

void process_table_free(struct process_table *processes)
{
    cleanup_close(&processes->proc);
    hash_map_free(&processes->reported);
    hash_map_free(&processes->holders);
    hash_map_free(&processes->lineages);
    arena_free(&processes->arena);
    vector_free(&processes->pids.list);
    vector_free(&processes->neighbours);
}

const struct tids *process_table_pids(struct process_table *processes)
{
    if (!processes->pids.list.count)
        proc_list(processes->proc, &processes->pids);
    return &processes->pids;
}

const struct lineage *process_table_lineage(struct process_table *processes, pid_t pid)
{
    if (hash_map_find(&processes->lineages, (uint64_t)pid))
        return hash_map_pointer(&processes->lineages, (uint64_t)pid);
    struct proc_stat stat;
    struct proc_status status;
    struct lineage *lineage = NULL;
    if (proc_read_stat(processes->proc, pid, &stat) &&
        proc_read_status(processes->proc, pid, &status)) {
        lineage = arena_alloc(&processes->arena, sizeof(*lineage));
        *lineage =
            (struct lineage){stat.ppid, stat.start_ticks, status.real_uid, status.effective_uid,
                             stat.state != 'Z' && !(stat.flags & PROC_FLAG_KERNEL_THREAD)};
    }
    hash_map_put(&processes->lineages, (uint64_t)pid, (uintptr_t)lineage);
    return lineage;
}

void process_table_read_all(struct process_table *processes)
{
    if (processes->neighbours.count)
        return;
    const struct tids *pids = process_table_pids(processes);
    VECTOR_EACH (pid, &pids->list) {
        struct neighbour neighbour = {.pid = *pid};
        if ((processes->cut_short = deadline_passed(processes->deadline)))
            return;
        if (proc_read_stat(processes->proc, *pid, &neighbour.stat))
            vector_push(&processes->neighbours, neighbour);
    }
}

struct holder process_table_holder(struct process_table *processes, pid_t pid, pid_t tid)
{
    uint64_t key = (uint64_t)pid << 32 | (uint32_t)tid;
    struct holder *holder = hash_map_pointer(&processes->holders, key);
    if (holder)
        return *holder;
    holder = arena_alloc(&processes->report->arena, sizeof(*holder));
    hash_map_put(&processes->holders, key, (uintptr_t)holder);
    *holder = (struct holder){.pid = pid, .tid = tid ? tid : pid, .any_thread = !tid};

    struct proc_stat stat;
    if (!proc_read_stat(processes->proc, pid, &stat))
        return *holder;
    holder->command = arena_strdup(&processes->report->arena, stat.name);
    if (holder->tid != pid && !proc_read_stat(processes->proc, tid, &stat))
        return *holder;
    if (tid || stat.thread_count == 1 || stat.state == 'T') {
        bool is_outside = !process_table_is_reported(processes, pid);
        holder->exited = proc_thread_state(stat.state) == THREAD_ZOMBIE;
        holder->stopped = is_outside && proc_thread_state(stat.state) == THREAD_STOPPED;
        holder->uninterruptible = is_outside && stat.state == 'D';
    }
    return *holder;
}

static bool has_running_thread(struct process_table *processes, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "%d/task", pid);
    AUTO_CLOSE int task_dir = openat(processes->proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_OWNER(struct tids, list) tids = {0};
    struct proc_stat stat;
    proc_list_first(task_dir, MOST_THREADS_EXAMINED, &tids);
    VECTOR_EACH (tid, &tids.list)
        if (proc_read_stat(task_dir, *tid, &stat) && stat.state == 'R')
            return true;
    return false;
}

static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

void process_table_set_holders(struct process_table *processes, struct waiter *waiter,
                               struct tids *pids, bool are_all)
{
    struct wait *wait = waiter->wait;
    pid_t own_pid = processes->report->processes.items[waiter->process].pid;
    wait->holders =
        arena_alloc(&processes->report->arena, pids->list.count * sizeof(*wait->holders));
    wait->holder_count = 0;
    vector_sort(&pids->list, compare_pids);
    VECTOR_EACH (pid, &pids->list) {
        if (pid > pids->list.items && *pid == pid[-1])
            continue;
        struct holder holder = process_table_holder(processes, *pid, 0);
        if (*pid == own_pid)
            holder.command = NULL;
        holder.running = waiter->call->flags & CALL_WRITES &&
                         !deadline_passed(processes->deadline) &&
                         has_running_thread(processes, *pid);
        wait->holders[wait->holder_count++] = holder;
    }
    wait->ended_by &= ~BY_OUTSIDER;
    wait_may_end(wait, BY_OUTSIDER, !wait->holder_count || !are_all);
}
