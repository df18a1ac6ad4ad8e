/* The children that waitpid and vfork wait for. */
#include "base/syscall_filter.h"
#include "diagnose/holders/holders.h"

#include <linux/kcmp.h>

/* vfork lends its memory to the child. A kernel without kcmp leaves that open. */
static bool may_be_vfork_child(pid_t tid, const struct neighbour *child)
{
    return (child->stat.flags & FORKED_WITHOUT_EXEC) && child->stat.state != 'Z' &&
           optional_syscall(SYS_kcmp, tid, child->pid, KCMP_VM, 0, 0) <= 0;
}

static bool is_awaited(struct process_table *processes, const struct report_process *parent,
                       pid_t wanted, pid_t child)
{
    struct proc_status status;
    if (wanted == -1)
        return true;
    if (wanted == 0)
        return getpgid(child) == getpgid(parent->pid);
    if (wanted < 0)
        return !parent->inner_pid && getpgid(child) + wanted == 0;
    return proc_read_status(processes->proc, child, &status) && status.inner_id == wanted;
}

void find_children(struct process_table *processes, struct waiter *waiter)
{
    const struct report_process *parent = &processes->report->processes.items[waiter->process];
    const struct need *need = waiter->needs;
    AUTO_OWNER(struct tids, list) children = {0};
    struct proc_stat stat;
    if (need->kind == NEED_CHILD && need->id > 0 && !parent->inner_pid) {
        if (proc_read_stat(processes->proc, need->id, &stat) && stat.ppid == parent->pid)
            vector_push(&children.list, need->id);
        process_table_set_holders(processes, waiter, &children, true);
        return;
    }

    process_table_read_all(processes);
    pid_t tid = parent->threads.items[waiter->thread].tid;
    VECTOR_EACH (child, &processes->neighbours) {
        if (child->stat.ppid == parent->pid &&
            (need->kind == NEED_CHILD ? is_awaited(processes, parent, need->id, child->pid)
                                      : may_be_vfork_child(tid, child)))
            vector_push(&children.list, child->pid);
    }
    bool is_ambiguous = need->kind == NEED_VFORK_CHILD && children.list.count > 1;
    process_table_set_holders(processes, waiter, &children, !processes->cut_short && !is_ambiguous);
}
