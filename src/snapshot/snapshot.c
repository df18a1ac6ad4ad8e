#include "snapshot/snapshot.h"

#include <sys/mman.h>

void snapshot_init(struct snapshot *snapshot, const struct arch *arch)
{
    *snapshot = (struct snapshot){.arch = arch};
    copied_bytes_init(&snapshot->bytes);
}

static int compare_threads(const void *left, const void *right, void *leader)
{
    pid_t a = ((const struct thread *)left)->tid, b = ((const struct thread *)right)->tid;
    return (a == *(pid_t *)leader ? 0 : a) - (b == *(pid_t *)leader ? 0 : b);
}

void snapshot_sort_threads(struct snapshot *snapshot, pid_t leader)
{
    if (snapshot->threads.count > 1)
        qsort_r(snapshot->threads.items, snapshot->threads.count, sizeof(struct thread),
                compare_threads, &leader);
}

bool snapshot_stood_still(const struct snapshot *snapshot)
{
    VECTOR_EACH (thread, &snapshot->threads)
        if (thread->capture != CAPTURE_NO_STACK &&
            !(thread_has_registers(thread) && thread->consistent))
            return false;
    return !snapshot->copied_ahead;
}

void snapshot_free(struct snapshot *snapshot)
{
    vector_free(&snapshot->threads);
    maps_free(&snapshot->maps);
    copied_bytes_free(&snapshot->bytes);
    arena_free(&snapshot->arena);
    if (snapshot->storage)
        munmap(snapshot->storage, snapshot->storage_size);
    snapshot_init(snapshot, snapshot->arch);
}
