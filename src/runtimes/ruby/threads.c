#include "runtimes/ruby/threads.h"

#define MAX_LIST_LENGTH 100000
#define STATUS_STOPPED_FOR_EVER 2

struct members {
    VECTOR(uint64_t) list;
};

/* Of a circular list, whose nodes are at `offset` in them. False if it does not close. */
static bool read_list(const struct remote *remote, uint64_t head, uint64_t offset,
                      struct members *members)
{
    for (uint64_t node = remote_word(remote, head); node != head;
         node = remote_word(remote, node)) {
        if (!node || members->list.count == MAX_LIST_LENGTH)
            return false;
        vector_push(&members->list, node - offset);
    }
    return true;
}

struct ruby_awaited ruby_awaited_by(const struct remote *remote, const struct script_call *call)
{
    uint64_t self = remote_get(remote, call->record, FRAME_SELF);
    uint64_t thread = ruby_wrapped(remote, self, "VM/thread");
    if (thread)
        return (struct ruby_awaited){AWAITS_THREAD, self, .thread = thread};
    uint64_t monitor = ruby_wrapped(remote, self, "monitor");
    uint64_t mutex =
        ruby_wrapped(remote, monitor ? remote_get(remote, monitor, MONITOR_MUTEX) : self, "mutex");
    if (!mutex)
        return (struct ruby_awaited){AWAITS_NOTHING};
    uint64_t owner = remote_get(remote, mutex, MUTEX_OWNER);
    if (!remote_read(remote, mutex, MUTEX_THREAD, &thread))
        thread = remote_get(remote, remote_address(remote, owner, FIBER_CONTEXT), CONTEXT_THREAD);
    return (struct ruby_awaited){monitor ? AWAITS_MONITOR : AWAITS_MUTEX, self,
                                 remote_address(remote, mutex, MUTEX_OWNER), owner,
                                 owner ? thread : 0};
}

uint64_t ruby_owner_name(const struct remote *remote, uint64_t context)
{
    return remote_get(remote, context,
                      layout_has(remote->layout, MUTEX_THREAD) ? CONTEXT_SERIAL : CONTEXT_FIBER);
}

static struct remote remote_of(const struct ruby_vm *vm, struct task_walk *walk)
{
    return (struct remote){&vm->build.layout, &walk->reader->memory};
}

static bool list_ractor(struct ruby_vm *vm, const struct remote *remote, uint64_t ractor,
                        struct thread_keys *keys)
{
    AUTO_OWNER(struct members, list) all = {0}, queued = {0};
    bool is_whole = read_list(remote, remote_address(remote, ractor, RACTOR_THREADS), 0, &all);
    read_list(remote, remote_address(remote, ractor, RACTOR_GVL_QUEUE),
              remote_constant(remote, THREAD_GVL_NODE), &queued);
    VECTOR_EACH (address, &queued.list)
        hash_map_put(&vm->queued, *address, 0);
    VECTOR_EACH (address, &all.list)
        if (remote_get(remote, *address, THREAD_RACTOR) != ractor ||
            !thread_keys_add(keys, *address))
            return false;
    return is_whole;
}

static bool list_threads(void *state, struct task_walk *walk, struct thread_keys *keys)
{
    struct ruby_vm *vm = state;
    struct remote remote = remote_of(vm, walk);
    AUTO_OWNER(struct members, list) ractors = {0};
    hash_map_free(&vm->queued);
    bool is_whole = read_list(&remote, remote_address(&remote, vm->address, VM_RACTORS),
                              remote_constant(&remote, RACTOR_NODE), &ractors);
    for (size_t i = 0; i < ractors.list.count && (!i || is_whole); i++)
        is_whole &= list_ractor(vm, &remote, ractors.list.items[i], keys);
    return is_whole;
}

/* The recorded ID is the parent's after a fork. */
static const struct thread *find_thread(void *vm, struct task_walk *walk,
                                        struct thread_record *record)
{
    struct remote remote = remote_of(vm, walk);
    uint64_t address = record->found.key, context = remote_get(&remote, address, THREAD_CONTEXT);
    uint64_t native = layout_has(remote.layout, THREAD_NATIVE)
                          ? remote_get(&remote, address, THREAD_NATIVE)
                          : address;
    if (!native) {
        record->found.kind = FOUND_FIBER;
        return NULL;
    }
    uint64_t top = remote_get(&remote, context, CONTEXT_MACHINE_TOP);
    struct thread_ref by_id = {(pid_t)remote_get(&remote, native, NATIVE_TID)};
    struct thread_ref by_memory = {
        .pointer = remote_get(&remote, native, NATIVE_PTHREAD),
        .stack = {top - remote_get(&remote, context, CONTEXT_MACHINE_SIZE), top}};
    return walk_thread(walk, &by_id) ?: walk_thread(walk, &by_memory);
}

static void read_thread(void *state, struct task_walk *walk, struct thread_record *record)
{
    struct ruby_vm *vm = state;
    struct ruby_thread *thread = CONTAINER_OF(record, struct ruby_thread, record);
    struct remote remote = remote_of(vm, walk);
    uint64_t address = record->found.key, context = remote_get(&remote, address, THREAD_CONTEXT);
    thread->gvl_word =
        remote_address(&remote, remote_get(&remote, address, THREAD_RACTOR), RACTOR_GVL_OWNER);
    thread->gvl_owner = record->is_late ? 0 : remote_word(&remote, thread->gvl_word);
    thread->wants_gvl = hash_map_find(&vm->queued, address);
    thread->fiber = ruby_owner_name(&remote, context);
    thread->name = remote_get(&remote, address, THREAD_NAME);
    thread->is_locking = remote_get(&remote, address, THREAD_LOCKING);
    thread->sleeps_for_ever =
        remote_get(&remote, address, THREAD_STATUS) == STATUS_STOPPED_FOR_EVER;
    ruby_read_calls(&remote, context, &thread->stack);
    if (thread->stack.calls.count)
        thread->awaited = ruby_awaited_by(&remote, thread->stack.calls.items);
    record->found.task.state = thread->wants_gvl ? FIBER_RUNNABLE : FIBER_PARKED;
    record->found.fingerprint =
        hash_mix(script_stack_fingerprint(&thread->stack), thread->awaited.object);
    record->found.holders_fingerprint = thread->awaited.fiber;
}

static void release(struct thread_record *record)
{
    vector_free(&CONTAINER_OF(record, struct ruby_thread, record)->stack.calls);
}

const struct thread_reader ruby_thread_reader = {
    RUBY_LABEL, RECORD_IN(struct ruby_thread), NULL, list_threads, find_thread, read_thread,
    release};
