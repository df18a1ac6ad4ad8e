#include "diagnose/locks/owner.h"

#include "base/clock.h"
#include "base/file.h"
#include "target/proc.h"

#include <fcntl.h>

#define MAX_THREAD_ID (1 << 22)
/* The futexes of one lock lie within this of each other. */
#define LOCK_SIZE 32

void name_lock(struct process_dump *dump, struct wait *wait, const char *kind, uint64_t address)
{
    wait_set(wait, WAIT_LOCK, kind, NULL);
    wait->address = address;
    wait->object = dump_name_at(dump, address);
}

bool was_forked(struct process_dump *dump)
{
    struct proc_stat stat;
    return !dump->target->core &&
           proc_read_stat(dump->target->task_dir, dump->process->pid, &stat) &&
           stat.flags & FORKED_WITHOUT_EXEC;
}

void explain_lost_holder(struct process_dump *dump, struct waiter *waiter)
{
    struct wait *wait = waiter->wait;
    bool is_lost = wait->holder_count ? wait->holders->exited : wait_has(wait, WAIT_UNCLAIMED);
    if (!is_lost || !was_forked(dump))
        return;
    wait->class = WAIT_LOCK;
    wait_remark(dump->arena, wait, ", locked before the fork");
    if (wait->holder_count)
        return;
    waiter->wait->ended_by |= BY_UNNAMED_TASK;
    waiter_set_exited_holder(dump, waiter, 0);
}

/* IDs wrap around, so the nearer way round counts. */
static bool is_older_id(pid_t id, pid_t than)
{
    char text[16];
    file_read_short(AT_FDCWD, "/proc/sys/kernel/pid_max", text, sizeof(text));
    long wrap = MAX(strtol(text, NULL, 10), MAX(id, than) + 1L);
    return (than - id + wrap) % wrap < wrap / 2;
}

static void set_missing_owner(struct process_dump *dump, struct waiter *waiter, pid_t owner)
{
    const struct thread *leader = dump->snapshot->threads.items;
    bool may_be_inherited = dump->target->core ? owner < leader->inner_tid : was_forked(dump);
    // If the thread that forked had the lock, it still has, but under its old ID.
    bool leader_may_hold =
        may_be_inherited && (leader->syscall.number != waiter->syscall.number ||
                             leader->syscall.argument[0] != waiter->syscall.argument[0]);
    bool is_inherited = may_be_inherited && (dump->target->core || owner == dump->process->ppid ||
                                             is_older_id(owner, leader->inner_tid));
    if (is_inherited) {
        wait_remark(dump->arena, waiter->wait, ", locked before the fork");
        waiter->wait->ended_by &= ~BY_STRAY_UNLOCK;
    }
    wait_may_end(waiter->wait, BY_UNNAMED_TASK, leader_may_hold);
    if (!is_inherited || !leader_may_hold)
        waiter_set_exited_holder(dump, waiter, owner);
}

/* An unlock wakes a waiter, so a thread that started after all of them fell asleep has only the ID.
 */
static bool started_after_the_wait(struct process_dump *dump, const struct futex_wait *futex,
                                   const struct thread *owner)
{
    const uint64_t *known = hash_map_find(&dump->locks.reused, futex->address);
    if (known && futex->address)
        return *known;
    int64_t least_asleep = INT64_MAX;
    VECTOR_EACH (thread, &dump->snapshot->threads)
        if (thread == futex->thread ||
            (futex->address && thread->syscall.number == futex->thread->syscall.number &&
             thread->syscall.argument[0] - futex->address + LOCK_SIZE < 2 * LOCK_SIZE))
            least_asleep = MIN(least_asleep, thread->has_asleep ? thread->asleep : 0);
        else if (thread->state == THREAD_RUNNING && thread != owner &&
                 !thread_has_registers(thread))
            least_asleep = 0;
    struct proc_stat stat;
    const struct identity *identity = &dump->target->identity;
    bool is_reused = least_asleep && !dump->target->core &&
                     proc_read_stat(dump->target->task_dir, owner->tid, &stat) &&
                     identity->start_time + (int64_t)(stat.start_ticks - identity->start_ticks) *
                                                (SECOND / sysconf(_SC_CLK_TCK)) >
                         dump->snapshot->time - least_asleep + MILLISECOND;
    hash_map_put(&dump->locks.reused, futex->address, is_reused);
    return is_reused;
}

/*
 * A thread whose own ID is not known may be the owner. A core does not say which memory was shared
 * with other processes. And gcore, run from outside a container, writes other thread IDs than those
 * that libc keeps in its locks and thread records.
 */
static bool owner_must_be_listed(struct process_dump *dump, const struct futex_wait *futex)
{
    VECTOR_EACH (thread, &dump->snapshot->threads)
        if (!thread->inner_tid && thread->capture != CAPTURE_NO_STACK)
            return false;
    if (!dump->target->core)
        return true;
    uint32_t word;
    uint64_t record = futex->thread->thread_pointer;
    for (uint64_t at = record - 2 * KIB; futex->is_private && at != record + KIB;
         at += sizeof(word))
        if (dump_read(dump, at, &word, sizeof(word)) && word == (uint32_t)futex->thread->tid)
            return true;
    return false;
}

void set_owner(struct process_dump *dump, struct waiter *waiter, const struct futex_wait *futex,
               struct evidence evidence)
{
    pid_t owner = (pid_t)(evidence.value & FUTEX_TID_MASK);
    if (!owner || owner > MAX_THREAD_ID)
        return;
    waiter->wait->evidence = evidence;
    const struct mapping *mapping = maps_find(&dump->snapshot->maps, evidence.address);
    const struct thread *thread = dump_thread(dump, owner);
    if (mapping && mapping->shared) {
        struct need need = {NEED_SHARED_OWNER,
                            -1,
                            mapping->device,
                            mapping->inode,
                            owner,
                            .hint = same_string(mapping->path, "/dev/zero") ? NULL : mapping->path};
        waiter_set_needs(dump, waiter, &need, 1);
    } else if (thread && started_after_the_wait(dump, futex, thread)) {
        // A waiter that has been woken, and has no CPU yet, would make this untrue.
        VECTOR_EACH (other, &dump->snapshot->threads)
            wait_may_end(waiter->wait, BY_UNNAMED_TASK, other->state == THREAD_RUNNING);
        waiter_set_exited_holder(dump, waiter, 0);
    } else if (thread) {
        waiter_set_holder(dump, waiter, thread);
    } else if (mapping && futex->call != IN_UNNAMED_CODE && owner_must_be_listed(dump, futex)) {
        set_missing_owner(dump, waiter, owner);
    }
}
