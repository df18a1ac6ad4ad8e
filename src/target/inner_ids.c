/*
 * Before Linux 4.1, `status` has no NSpid. A container has its own /proc, though, and both list a
 * process's threads in the same order.
 */
#include "target/inner_ids.h"

#include "base/file.h"
#include "target/proc.h"

#include <fcntl.h>
#include <sys/stat.h>

static int open_inner_proc(const struct target *target)
{
    AUTO_CLOSE int proc = file_find_in_root(target->root_dir, "/proc");
    struct stat first, theirs;
    bool is_theirs = fstatat(proc, "1/ns/pid", &first, 0) == 0 &&
                     fstatat(target->memory_dir, "ns/pid", &theirs, 0) == 0 &&
                     first.st_ino == theirs.st_ino;
    return is_theirs ? take_fd(&proc) : -1;
}

static bool may_be_same(const struct proc_stat *left, const struct proc_stat *right)
{
    return left->start_ticks == right->start_ticks && left->stack_start == right->stack_start &&
           left->thread_count == right->thread_count && same_string(left->name, right->name);
}

/* The directory of its threads in there. -1 unless exactly one process can be it. */
static int open_inner_tasks(const struct target *target)
{
    AUTO_CLOSE int proc = open_inner_proc(target);
    AUTO_OWNER(struct tids, list) pids = {0};
    struct proc_stat own, other;
    if (!proc_read_stat(target->task_dir, target->identity.pid, &own) || !proc_list(proc, &pids))
        return -1;
    pid_t found = 0;
    VECTOR_EACH (pid, &pids.list) {
        if (!proc_read_stat(proc, *pid, &other) || !may_be_same(&own, &other))
            continue;
        if (found)
            return -1;
        found = *pid;
    }
    return found ? proc_open(proc, found, "task") : -1;
}

static void pair_listings(struct inner_ids *ids, const struct target *target)
{
    AUTO_CLOSE int inner_tasks = open_inner_tasks(target);
    AUTO_OWNER(struct tids, list) before = {0}, inner = {0}, after = {0};
    bool is_steady =
        proc_list(target->task_dir, &before) && proc_list(inner_tasks, &inner) &&
        proc_list(target->task_dir, &after) && before.list.count &&
        before.list.count == inner.list.count && before.list.count == after.list.count &&
        !memcmp(before.list.items, after.list.items, before.list.count * sizeof(pid_t));
    for (size_t i = 0; i < before.list.count; i++)
        if (is_steady || !hash_map_find(&ids->by_tid, (uint64_t)before.list.items[i]))
            hash_map_put(&ids->by_tid, (uint64_t)before.list.items[i],
                         is_steady ? (uint64_t)inner.list.items[i] : 0);
}

pid_t inner_id_of(struct inner_ids *ids, const struct target *target, pid_t tid)
{
    struct proc_status status;
    if (!target->in_pid_namespace)
        return tid;
    if (!proc_read_status(target->task_dir, tid, &status))
        return 0;
    if (status.inner_id)
        return status.inner_id;
    if (!hash_map_find(&ids->by_tid, (uint64_t)tid))
        pair_listings(ids, target);
    const uint64_t *id = hash_map_find(&ids->by_tid, (uint64_t)tid);
    return id ? (pid_t)*id : 0;
}

void inner_ids_free(struct inner_ids *ids)
{
    hash_map_free(&ids->by_tid);
}
