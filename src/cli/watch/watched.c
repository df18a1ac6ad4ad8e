#include "cli/watch/watched.h"

#include "base/clock.h"
#include "base/hash_map.h"
#include "base/syscall_filter.h"
#include "target/proc.h"
#include "target/target.h"

#include <fcntl.h>
#include <poll.h>

#define LOOK_EVERY_WITHOUT_PIDFD (200 * MILLISECOND)

static void let_go(const struct watched_process *process)
{
    cleanup_close(&process->task_dir);
    cleanup_close(&process->pidfd);
}

struct error *watched_add(struct watched *watched, pid_t id)
{
    struct target target;
    struct error *error = target_open(&target, id);
    if (error)
        return error;
    const struct identity *identity = &target.identity;
    bool known = false;
    VECTOR_EACH (process, &watched->processes)
        known |= process->pid == identity->pid;
    if (!known)
        vector_push(
            &watched->processes,
            (struct watched_process){
                .pid = identity->pid,
                .start_ticks = identity->start_ticks,
                .start_time = identity->start_time,
                .tag = (uint32_t)hash_mix(hash_string(1, identity->boot_id), identity->start_ticks),
                .task_dir = fcntl(target.task_dir, F_DUPFD_CLOEXEC, 0),
                .pidfd = (int)optional_syscall(SYS_pidfd_open, identity->pid, 0),
            });
    target_close(&target);
    return NULL;
}

/* The directory also shows an end that came before the pidfd was opened. */
static bool has_ended(const struct watched_process *process)
{
    if (poll(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, 0) > 0)
        return true;
    struct proc_stat stat;
    return !proc_read_stat(process->task_dir, process->pid, &stat) ||
           (stat.state == 'Z' && stat.thread_count <= 1);
}

static bool drop_ended(struct watched *watched)
{
    size_t before = watched->processes.count, kept = 0;
    VECTOR_EACH (process, &watched->processes) {
        if (has_ended(process))
            let_go(process);
        else
            watched->processes.items[kept++] = *process;
    }
    watched->processes.count = kept;
    return kept < before;
}

bool watched_wait(struct watched *watched, int64_t deadline)
{
    AUTO_VECTOR(struct pollfd) waits = {0};
    int64_t longest_wait = INT64_MAX;
    VECTOR_EACH (process, &watched->processes) {
        vector_push(&waits, (struct pollfd){process->pidfd, POLLIN, 0});
        if (process->pidfd < 0)
            longest_wait = LOOK_EVERY_WITHOUT_PIDFD;
    }
    while (!drop_ended(watched)) {
        int64_t left = deadline - clock_now();
        if (left <= 0)
            return false;
        struct timespec timeout = to_timespec(MIN(left, longest_wait));
        ppoll(waits.items, waits.count, &timeout, NULL);
    }
    return true;
}

void watched_pids(const struct watched *watched, struct id_list *pids)
{
    pids->ids.count = 0;
    VECTOR_EACH (process, &watched->processes)
        vector_push(&pids->ids, process->pid);
}

bool watched_is_mistaken(const struct watched *watched, const struct report *report)
{
    VECTOR_EACH (process, &watched->processes)
        VECTOR_EACH (dumped, &report->processes)
            if (dumped->pid == process->pid && dumped->start_ticks != process->start_ticks)
                return true;
    return false;
}

void watched_free(struct watched *watched)
{
    VECTOR_EACH (process, &watched->processes)
        let_go(process);
    vector_free(&watched->processes);
}
