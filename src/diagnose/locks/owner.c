#include "diagnose/locks/owner.h"

#include "base/clock.h"
#include "base/file.h"
#include "target/proc.h"

#include <fcntl.h>
#include <inttypes.h>

#define MAX_THREAD_ID (1 << 22)
/* The futexes of one lock lie within this of each other. */
#define LOCK_SIZE 32

void name_lock(struct scene *scene, struct wait *wait, const char *kind, uint64_t address)
{
    wait_set_kind(wait, WAIT_LOCK, kind);
    wait->address = address;
    wait->object = scene_name_at(scene, address);
    wait->description = wait->object
                            ? arena_printf(scene->arena, "waiting for %s %s", kind, wait->object)
                            : arena_printf(scene->arena, "waiting for %s %#" PRIx64, kind, address);
}

bool was_forked(struct scene *scene)
{
    struct proc_stat stat;
    return !scene->target->core &&
           proc_read_stat(scene->target->task_dir, scene->process->pid, &stat) &&
           stat.flags & FORKED_WITHOUT_EXEC;
}

void explain_lost_holder(struct scene *scene, struct waiter *waiter)
{
    struct wait *wait = waiter->wait;
    bool is_lost = wait->holder_count ? wait->holders->exited : wait->none_holds;
    if (!is_lost || !was_forked(scene))
        return;
    wait->class = WAIT_LOCK;
    wait->description = arena_printf(scene->arena, "%s, locked before the fork", wait->description);
    if (wait->holder_count)
        return;
    waiter->doubtful = true;
    scene_set_exited_holder(scene, waiter, 0);
}

/* IDs wrap around, so the nearer way round counts. */
static bool is_older_id(pid_t id, pid_t than)
{
    char text[16];
    file_read_short(AT_FDCWD, "/proc/sys/kernel/pid_max", text, sizeof(text));
    long wrap = MAX(strtol(text, NULL, 10), MAX(id, than) + 1L);
    return (than - id + wrap) % wrap < wrap / 2;
}

static void set_missing_owner(struct scene *scene, struct waiter *waiter, pid_t owner)
{
    const struct thread *leader = scene->snapshot->threads.items;
    bool may_be_inherited = scene->target->core ? owner < leader->inner_tid : was_forked(scene);
    // If the thread that forked had the lock, it still has, but under its old ID.
    bool leader_may_hold =
        may_be_inherited && (leader->syscall.number != waiter->syscall.number ||
                             leader->syscall.argument[0] != waiter->syscall.argument[0]);
    bool is_inherited = may_be_inherited && (scene->target->core || owner == scene->process->ppid ||
                                             is_older_id(owner, leader->inner_tid));
    if (is_inherited) {
        struct wait *wait = waiter->wait;
        wait->description =
            arena_printf(scene->arena, "%s, locked before the fork", wait->description);
        wait->unchecked_unlock = false;
    }
    waiter->doubtful |= leader_may_hold;
    if (!is_inherited || !leader_may_hold)
        scene_set_exited_holder(scene, waiter, owner);
}

/* An unlock wakes a waiter, so a thread that started after all of them fell asleep has only the ID.
 */
static bool started_after_the_wait(struct scene *scene, const struct futex_wait *futex,
                                   const struct thread *owner)
{
    const uint64_t *known = hash_map_find(&scene->locks.reused, futex->address);
    if (known && futex->address)
        return *known;
    int64_t least_asleep = INT64_MAX;
    VECTOR_EACH (thread, &scene->snapshot->threads)
        if (thread == futex->thread ||
            (futex->address && thread->syscall.number == futex->thread->syscall.number &&
             thread->syscall.argument[0] - futex->address + LOCK_SIZE < 2 * LOCK_SIZE))
            least_asleep = MIN(least_asleep, thread->has_asleep ? thread->asleep : 0);
        else if (thread->state == THREAD_RUNNING && thread != owner &&
                 !thread_has_registers(thread))
            least_asleep = 0;
    struct proc_stat stat;
    const struct identity *identity = &scene->target->identity;
    bool is_reused = least_asleep && !scene->target->core &&
                     proc_read_stat(scene->target->task_dir, owner->tid, &stat) &&
                     identity->start_time + (int64_t)(stat.start_ticks - identity->start_ticks) *
                                                (SECOND / sysconf(_SC_CLK_TCK)) >
                         scene->snapshot->time - least_asleep + MILLISECOND;
    hash_map_put(&scene->locks.reused, futex->address, is_reused);
    return is_reused;
}

/*
 * A thread whose own ID is not known may be the owner. A core does not say which memory was shared
 * with other processes. And gcore, run from outside a container, writes other thread IDs than those
 * that libc keeps in its locks and thread records.
 */
static bool owner_must_be_listed(struct scene *scene, const struct futex_wait *futex)
{
    VECTOR_EACH (thread, &scene->snapshot->threads)
        if (!thread->inner_tid && thread->capture != CAPTURE_NO_STACK)
            return false;
    if (!scene->target->core)
        return true;
    uint32_t word;
    uint64_t record = futex->thread->thread_pointer;
    for (uint64_t at = record - 2 * KIB; futex->is_private && at != record + KIB;
         at += sizeof(word))
        if (scene_read(scene, at, &word, sizeof(word)) && word == (uint32_t)futex->thread->tid)
            return true;
    return false;
}

void set_owner(struct scene *scene, struct waiter *waiter, const struct futex_wait *futex,
               struct evidence evidence)
{
    pid_t owner = (pid_t)(evidence.value & FUTEX_TID_MASK);
    if (!owner || owner > MAX_THREAD_ID)
        return;
    waiter->wait->evidence = evidence;
    const struct mapping *mapping = maps_find(&scene->snapshot->maps, evidence.address);
    const struct thread *thread = scene_thread(scene, owner);
    if (mapping && mapping->shared) {
        struct need need = {NEED_SHARED_OWNER,
                            -1,
                            mapping->device,
                            mapping->inode,
                            owner,
                            .hint = same_string(mapping->path, "/dev/zero") ? NULL : mapping->path};
        scene_set_needs(scene, waiter, &need, 1);
    } else if (thread && started_after_the_wait(scene, futex, thread)) {
        // A waiter that has been woken, and has no CPU yet, would make this untrue.
        VECTOR_EACH (other, &scene->snapshot->threads)
            waiter->doubtful |= other->state == THREAD_RUNNING;
        scene_set_exited_holder(scene, waiter, 0);
    } else if (thread) {
        scene_set_holder(scene, waiter, thread);
    } else if (mapping && futex->call != IN_UNNAMED_CODE && owner_must_be_listed(scene, futex)) {
        set_missing_owner(scene, waiter, owner);
    }
}
