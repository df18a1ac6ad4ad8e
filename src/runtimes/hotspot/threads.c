#include "runtimes/hotspot/threads.h"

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

static void begin(void *state, struct memory *memory)
{
    struct java_heap *heap = state;
    *heap = java_heap_of(heap->model, memory);
    heap->only_copies = true;
}

static bool list_threads(void *heap, struct task_walk *walk UNUSED, struct thread_keys *keys)
{
    const struct remote *memory = &((struct java_heap *)heap)->memory;
    if (!layout_has_feature(memory->layout, FEATURE_THREADS))
        return true;
    uint64_t list = remote_static(memory, THREAD_LIST);
    uint64_t count = remote_get(memory, list, LIST_LENGTH),
             items = remote_get(memory, list, LIST_THREADS);
    uint64_t address = list ? remote_word(memory, items) : remote_static(memory, FIRST_THREAD);
    while (address && thread_keys_add(keys, address))
        address = !list                      ? remote_get(memory, address, THREAD_NEXT)
                  : keys->list.count < count ? remote_word(memory, items + keys->list.count * WORD)
                                             : 0;
    return !address && keys->list.count >= count;
}

static const struct thread *find_thread(void *heap, struct task_walk *walk,
                                        struct thread_record *record)
{
    const struct remote *memory = &((struct java_heap *)heap)->memory;
    return walk_thread(walk, &(struct thread_ref){(pid_t)REMOTE_CHAIN(memory, record->found.key,
                                                                      THREAD_OS, OS_THREAD_ID)});
}

static void read_thread(void *state, struct task_walk *walk UNUSED, struct thread_record *record)
{
    struct java_heap *heap = state;
    struct java_thread *thread = CONTAINER_OF(record, struct java_thread, record);
    const struct remote *memory = &heap->memory;
    uint64_t address = thread->address = record->found.key;
    thread->stack.end = remote_get(memory, address, THREAD_STACK_BASE);
    thread->stack.start = thread->stack.end - remote_get(memory, address, THREAD_STACK_SIZE);
    uint64_t anchor = remote_address(memory, address, THREAD_ANCHOR);
    thread->last_java_frame = (struct saved_stack){
        remote_get(memory, anchor, ANCHOR_PC), remote_get(memory, anchor, ANCHOR_SP),
        remote_get(memory, anchor, ANCHOR_FP), .extent = thread->stack};
    thread->owner_id = remote_get(memory, address, THREAD_OWNER_ID);
    read_fast_locks(memory, thread);
    uint64_t mounted = java_mounted_object(heap, thread);
    read_blocker(heap, thread, mounted);
    if (mounted) {
        // Where the carrier's own frames start is in a field that is not published.
        uint8_t bytes[MAX_RECORD];
        memory_read(memory->memory, address, bytes, MIN(remote_size(memory, THREAD), MAX_RECORD));
        thread->mounted_id = java_number(heap, mounted, THREAD_ID, WORD);
        thread->lacks_older_frames =
            !java_read_chunks(heap, mounted, &thread->older_frames) || heap->is_collecting;
    }
    const struct java_blocker *blocker = &thread->blocker;
    uint64_t place = hash_mix(thread->last_java_frame.sp, thread->last_java_frame.pc);
    record->found.fingerprint = hash_mix(hash_mix(place, blocker->monitor), thread->mounted_id);
    record->found.holders_fingerprint =
        hash_mix(blocker->owner_word, blocker->kind == BLOCKER_PARK ? blocker->thread.id : 0);
}

static void release(struct thread_record *record)
{
    vector_free(&CONTAINER_OF(record, struct java_thread, record)->older_frames.list);
}

const struct thread_reader java_thread_reader = {
    JVM_LABEL, RECORD_IN(struct java_thread), begin, list_threads, find_thread, read_thread,
    release};
