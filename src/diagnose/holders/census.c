#include "diagnose/holders/census.h"

#include "base/clock.h"

#include <fcntl.h>

#define MAX_SEARCH_TIME (2 * SECOND)

void census_init(struct census *census, struct report *report, int64_t deadline)
{
    *census = (struct census){
        .report = report,
        .proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .deadline = MIN(deadline, clock_now() + MAX_SEARCH_TIME),
    };
    VECTOR_EACH (process, &report->processes)
        hash_map_put(&census->reported, (uint64_t)process->pid, 1);
}

void census_free(struct census *census)
{
    cleanup_close(&census->proc);
    hash_map_free(&census->reported);
    hash_map_free(&census->holders);
    vector_free(&census->pids.list);
    vector_free(&census->neighbours);
}

const struct tids *census_pids(struct census *census)
{
    if (!census->pids.list.count)
        proc_list(census->proc, &census->pids);
    return &census->pids;
}

void census_read_all(struct census *census)
{
    if (census->neighbours.count)
        return;
    const struct tids *pids = census_pids(census);
    VECTOR_EACH (pid, &pids->list) {
        struct neighbour neighbour = {.pid = *pid};
        if ((census->cut_short = deadline_passed(census->deadline)))
            return;
        if (proc_read_stat(census->proc, *pid, &neighbour.stat))
            vector_push(&census->neighbours, neighbour);
    }
}

struct holder census_holder(struct census *census, pid_t pid, pid_t tid)
{
    uint64_t key = (uint64_t)pid << 32 | (uint32_t)tid;
    struct holder *holder = hash_map_pointer(&census->holders, key);
    if (holder)
        return *holder;
    holder = arena_alloc(&census->report->arena, sizeof(*holder));
    hash_map_put(&census->holders, key, (uintptr_t)holder);
    *holder = (struct holder){.pid = pid, .tid = tid ? tid : pid, .any_thread = !tid};

    struct proc_stat stat;
    if (!proc_read_stat(census->proc, pid, &stat))
        return *holder;
    holder->command = arena_strdup(&census->report->arena, stat.name);
    if (holder->tid != pid && !proc_read_stat(census->proc, tid, &stat))
        return *holder;
    if (tid || stat.thread_count == 1 || stat.state == 'T') {
        bool is_outside = !census_is_reported(census, pid);
        holder->exited = proc_thread_state(stat.state) == THREAD_ZOMBIE;
        holder->stopped = is_outside && proc_thread_state(stat.state) == THREAD_STOPPED;
        holder->uninterruptible = is_outside && stat.state == 'D';
    }
    return *holder;
}

static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

void census_set_holders(struct census *census, struct waiter *waiter, struct tids *pids,
                        bool are_all)
{
    struct report_wait *wait = waiter->wait;
    pid_t own_pid = census->report->processes.items[waiter->process].pid;
    wait->holders = arena_alloc(&census->report->arena, pids->list.count * sizeof(*wait->holders));
    wait->holder_count = 0;
    vector_sort(&pids->list, compare_pids);
    VECTOR_EACH (pid, &pids->list) {
        if (pid > pids->list.items && *pid == pid[-1])
            continue;
        struct holder holder = census_holder(census, *pid, 0);
        if (*pid == own_pid)
            holder.command = NULL;
        wait->holders[wait->holder_count++] = holder;
    }
    wait->certain = wait->holder_count && are_all && !waiter->doubtful;
}
