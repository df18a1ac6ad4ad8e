#include "tasks/thread_finder.h"

static void index_threads(struct thread_finder *finder)
{
    for (size_t i = 0; i < finder->count; i++) {
        const struct thread *thread = &finder->threads[i];
        hash_map_put(&finder->by_inner_tid, (uint64_t)thread->inner_tid, i);
        // A worker in the kernel has the thread pointer of the thread that started it.
        if (thread->kernel_worker)
            continue;
        if (thread->thread_pointer)
            hash_map_put(&finder->by_pointer, thread->thread_pointer, i);
        else if (thread_has_registers(thread))
            vector_push(&finder->without_pointer, i);
    }
}

ssize_t thread_finder_find(struct thread_finder *finder, const struct thread_ref *ref)
{
    if (!ref->inner_tid && !ref->pointer && !ref->stack.end)
        return NO_THREAD;
    if (!finder->by_inner_tid.count)
        index_threads(finder);
    const uint64_t *index = ref->inner_tid
                                ? hash_map_find(&finder->by_inner_tid, (uint64_t)ref->inner_tid)
                                : hash_map_find(&finder->by_pointer, ref->pointer);
    if (index)
        return (ssize_t)*index;
    // Where libc's record lies below the thread pointer, a pthread_t is that record's address.
    unsigned below = ref->inner_tid || !ref->pointer ? 0 : finder->arch->thread_record_below;
    for (size_t i = 0; below && i < finder->count; i++)
        if (!finder->threads[i].kernel_worker &&
            finder->threads[i].thread_pointer - ref->pointer < below)
            return (ssize_t)i;
    VECTOR_EACH (candidate, &finder->without_pointer) {
        uint64_t sp = finder->threads[*candidate].registers.value[finder->arch->sp];
        if (sp >= ref->stack.start && sp < ref->stack.end)
            return (ssize_t)*candidate;
    }
    return NO_THREAD;
}

void thread_finder_free(struct thread_finder *finder)
{
    hash_map_free(&finder->by_inner_tid);
    hash_map_free(&finder->by_pointer);
    vector_free(&finder->without_pointer);
}
