#include "diagnose/holders/holders.h"

static bool is_held_by(const struct wait *wait, pid_t pid)
{
    for (size_t i = 0; i < wait->holder_count; i++) {
        if (wait->holders[i].pid == pid)
            return true;
    }
    return false;
}

/*
 * A timer is a timeout that cannot be seen, and a signal may bring the work that ends the wait. A
 * process that holds the other end itself may be waiting for any handler of its own to use it.
 */
static void doubt_where_signals_matter(struct process_table *processes, struct waiters *waiters)
{
    VECTOR_EACH (waiter, &waiters->list) {
        enum need_kind kind = waiter->need_count ? waiter->needs->kind : NEED_SHARED_OWNER;
        if (!wait_is_certain(waiter->wait) || kind == NEED_SHARED_OWNER ||
            kind == NEED_VFORK_CHILD || kind == NEED_FUSE_SERVER ||
            !process_table_is_reported(processes, waiter->wait->holders->pid))
            continue;
        pid_t pid = processes->report->processes.items[waiter->process].pid;
        wait_may_end(
            waiter->wait, BY_SIGNAL,
            waiter->signals == SIGNALS_BRING_WORK ||
                (waiter->signals && kind != NEED_FILE_UNLOCK && is_held_by(waiter->wait, pid)));
    }
}

static void name_process(struct process_table *processes, struct waiter *waiter)
{
    pid_t pid = waiter->needs->id;
    process_table_set_holders(processes, waiter, &(struct tids){{&pid, 1}}, false);
    waiter->wait->holders->exited |= !waiter->wait->holders->command;
}

/* Many threads often wait for one thing, and then one search serves them all. */
static bool copy_from_twin(struct key_map *seen, struct waiter *waiter)
{
    const struct need *need = waiter->needs;
    struct key key = KEY(need->inode, (uint64_t)need->id, need->kind, (uint64_t)waiter->process,
                         waiter->wait->ended_by | BY_OUTSIDER);
    const struct waiter *twin = key_map_pointer(seen, key);
    if (!twin) {
        key_map_put(seen, key, (uintptr_t)waiter);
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
    struct key_map seen = {0};
    process_table_init(&processes, report, deadline);
    VECTOR_EACH (waiter, &waiters->list) {
        if (!waiter->need_count || waiter->needs->fd >= 0 || copy_from_twin(&seen, waiter))
            continue;
        if (waiter->needs->kind == NEED_SHARED_OWNER)
            find_shared_owner(&processes, waiter);
        else if (waiter->needs->kind == NEED_PROCESS)
            name_process(&processes, waiter);
        else
            find_children(&processes, waiter);
    }
    find_descriptor_holders(&processes, waiters);
    doubt_where_signals_matter(&processes, waiters);
    key_map_free(&seen);
    process_table_free(&processes);
}
