#include "diagnose/holders/holders.h"

#include <signal.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* Handlers that end no wait: those for faults, and the two that glibc keeps for itself. */
static const uint64_t irrelevant_signals = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |
                                           SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
                                           SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGTRAP) |
                                           SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(32) | SIGNAL_BIT(33);

static bool is_held_by(const struct wait *wait, pid_t pid)
{
    for (size_t i = 0; i < wait->holder_count; i++) {
        if (wait->holders[i].pid == pid)
            return true;
    }
    return false;
}

/*
 * An alarm is a timeout that cannot be seen from outside. And a process that holds the other end
 * itself may be waiting for its own handler to use it.
 */
static void doubt_where_signals_matter(struct process_table *processes, struct waiters *waiters)
{
    int process = -1;
    struct proc_status status = {0};
    VECTOR_EACH (waiter, &waiters->list) {
        if (!waiter->need_count || !waiter->wait->certain ||
            waiter->needs->kind == NEED_SHARED_OWNER || waiter->needs->kind == NEED_VFORK_CHILD ||
            !process_table_is_reported(processes, waiter->wait->holders->pid))
            continue;
        pid_t pid = processes->report->processes.items[waiter->process].pid;
        if (process != waiter->process && !proc_read_status(processes->proc, pid, &status))
            status.caught_signals = UINT64_MAX;
        process = waiter->process;
        if ((status.caught_signals & SIGNAL_BIT(SIGALRM)) ||
            ((status.caught_signals & ~irrelevant_signals) &&
             waiter->needs->kind != NEED_FILE_UNLOCK && is_held_by(waiter->wait, pid)))
            waiter->wait->certain = false;
    }
}

/* Many threads often wait for one thing, and then one search serves them all. */
static bool copy_from_twin(struct hash_map *seen, struct waiter *waiter)
{
    const struct need *need = waiter->needs;
    uint64_t key = hash_mix(hash_mix(need->inode, (uint64_t)need->id << 8 | need->kind),
                            (uint64_t)waiter->process);
    const struct waiter *twin = hash_map_pointer(seen, key);
    if (!twin || twin->process != waiter->process || twin->needs->kind != need->kind ||
        twin->needs->id != need->id || twin->needs->inode != need->inode ||
        twin->doubtful != waiter->doubtful) {
        hash_map_put(seen, key, (uintptr_t)waiter);
        return false;
    }
    share_holders(waiter, twin);
    return true;
}

void find_holders(struct report *report, struct waiters *waiters, int64_t deadline)
{
    bool is_needed = false;
    VECTOR_EACH (waiter, &waiters->list)
        is_needed |= waiter->need_count > 0;
    if (!is_needed)
        return;

    struct process_table processes;
    struct hash_map seen = {0};
    process_table_init(&processes, report, deadline);
    VECTOR_EACH (waiter, &waiters->list) {
        if (!waiter->need_count || waiter->needs->fd >= 0 || copy_from_twin(&seen, waiter))
            continue;
        if (waiter->needs->kind == NEED_SHARED_OWNER)
            find_shared_owner(&processes, waiter);
        else
            find_children(&processes, waiter);
    }
    find_descriptor_holders(&processes, waiters);
    doubt_where_signals_matter(&processes, waiters);
    hash_map_free(&seen);
    process_table_free(&processes);
}
