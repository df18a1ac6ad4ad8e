#include "runtimes/hotspot/threads.h"

#define MAX_THREADS (1 << 20)
#define MAX_RECORD 8192
#define FIRST_WITH_THREAD_HANDLE 16

uint64_t java_thread_object(struct java_heap *heap, const struct java_thread *thread)
{
    return java_root(heap, thread->address, THREAD_OBJECT, FIRST_WITH_THREAD_HANDLE);
}

uint64_t java_mounted_object(struct java_heap *heap, const struct java_thread *thread)
{
    if (!heap->model->library.at[VIRTUAL_STATE].offset)
        return 0;
    uint64_t current = java_root(heap, thread->address, THREAD_MOUNTED, 0);
    return current != java_thread_object(heap, thread) && java_has(heap, current, VIRTUAL_STATE)
               ? current
               : 0;
}

static void read_fast_locks(const struct remote *memory, struct java_thread *thread)
{
    uint64_t stack = remote_address(memory, thread->address, THREAD_LOCK_STACK);
    uint64_t items = remote_address(memory, stack, LOCK_STACK_ITEMS);
    uint64_t size = thread->address + remote_get(memory, stack, LOCK_STACK_TOP) - items;
    if (size <= sizeof(thread->fast_locks))
        memory_read(memory->memory, items, thread->fast_locks, size);
}

static void read_blocker(struct java_heap *heap, struct java_thread *thread, uint64_t mounted)
{
    uint64_t pending = remote_get(&heap->memory, thread->address, THREAD_PENDING_MONITOR);
    uint64_t waiting = remote_get(&heap->memory, thread->address, THREAD_WAITING_MONITOR);
    uint64_t object = pending ? 0 : java_thread_object(heap, thread);
    if (pending || (waiting && java_is_reentering(heap, object)))
        thread->blocker = java_monitor_blocker(heap, BLOCKER_MONITOR, pending ? pending : waiting);
    else if (waiting)
        thread->blocker = java_monitor_blocker(heap, BLOCKER_NOTIFY, waiting);
    else
        thread->blocker = java_park_blocker(heap, mounted ? mounted : object);
}

static void read_thread(struct java_heap *heap, struct task_walk *walk, uint64_t address,
                        struct java_threads *threads)
{
    const struct remote *memory = &heap->memory;
    pid_t tid = (pid_t)REMOTE_CHAIN(memory, address, THREAD_OS, OS_THREAD_ID);
    struct java_thread thread = {address, walk_thread(walk, &(struct thread_ref){tid})};
    if (!thread.thread && walk->pass != PASS_REHEARSAL)
        return;
    if (walk->scope == COPY_INDEX) {
        vector_push(&threads->list, thread);
        return;
    }
    thread.stack.end = remote_get(memory, address, THREAD_STACK_BASE);
    thread.stack.start = thread.stack.end - remote_get(memory, address, THREAD_STACK_SIZE);
    uint64_t anchor = remote_address(memory, address, THREAD_ANCHOR);
    thread.last_java_frame = (struct saved_stack){
        remote_get(memory, anchor, ANCHOR_PC), remote_get(memory, anchor, ANCHOR_SP),
        remote_get(memory, anchor, ANCHOR_FP), .extent = thread.stack};
    thread.owner_id = remote_get(memory, address, THREAD_OWNER_ID);
    read_fast_locks(memory, &thread);
    uint64_t mounted = java_mounted_object(heap, &thread);
    read_blocker(heap, &thread, mounted);
    if (mounted) {
        // Where the carrier's own frames start is in a field that is not published.
        uint8_t record[MAX_RECORD];
        memory_read(memory->memory, address, record, MIN(remote_size(memory, THREAD), MAX_RECORD));
        thread.mounted_id = java_number(heap, mounted, THREAD_ID, WORD);
        thread.lacks_older_frames =
            !java_read_chunks(heap, mounted, &thread.older_frames) || heap->is_collecting;
    }
    vector_push(&threads->list, thread);
}

static void read_list(struct java_heap *heap, struct task_walk *walk, struct hash_map *seen,
                      struct java_threads *threads)
{
    const struct remote *memory = &heap->memory;
    uint64_t list = remote_static(memory, THREAD_LIST);
    uint64_t count = remote_get(memory, list, LIST_LENGTH),
             items = remote_get(memory, list, LIST_THREADS);
    uint64_t address = list ? remote_word(memory, items) : remote_static(memory, FIRST_THREAD);
    while (address && !hash_map_find(seen, address) && seen->count < MAX_THREADS) {
        hash_map_put(seen, address, 0);
        read_thread(heap, walk, address, threads);
        address = !list                 ? remote_get(memory, address, THREAD_NEXT)
                  : seen->count < count ? remote_word(memory, items + seen->count * WORD)
                                        : 0;
    }
    threads->is_broken = address || seen->count < count;
}

void java_threads_read(struct java_heap *heap, struct task_walk *walk, struct java_threads *threads)
{
    struct hash_map seen = {0};
    if (!walk_is_of_one_thread(walk))
        read_list(heap, walk, &seen, threads);
    AUTO_VECTOR struct thread_keys addresses = walk_thread_keys(walk, JVM_LABEL);
    VECTOR_EACH (address, &addresses.list)
        if (!hash_map_find(&seen, *address))
            read_thread(heap, walk, *address, threads);
    hash_map_free(&seen);
}

void java_threads_free(struct java_threads *threads)
{
    VECTOR_EACH (thread, &threads->list)
        vector_free(&thread->older_frames.list);
    vector_free(&threads->list);
}

struct found_task java_thread_as_found(const struct java_thread *thread)
{
    const struct java_blocker *blocker = &thread->blocker;
    uint64_t place = hash_mix(thread->last_java_frame.sp, thread->last_java_frame.pc);
    return (struct found_task){
        .kind = FOUND_THREAD,
        .task.runtime = JVM_LABEL,
        .key = thread->address,
        .thread.inner_tid = thread->thread ? thread->thread->inner_tid : 0,
        .fingerprint = hash_mix(hash_mix(place, blocker->monitor), thread->mounted_id),
        .holders_fingerprint =
            hash_mix(blocker->owner_word, blocker->kind == BLOCKER_PARK ? blocker->thread.id : 0),
    };
}
