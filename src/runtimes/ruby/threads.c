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
    uint64_t fiber = remote_get(remote, mutex, MUTEX_FIBER);
    return (struct ruby_awaited){
        monitor ? AWAITS_MONITOR : AWAITS_MUTEX, self, remote_address(remote, mutex, MUTEX_FIBER),
        fiber, remote_get(remote, remote_address(remote, fiber, FIBER_CONTEXT), CONTEXT_THREAD)};
}

/* The recorded ID is the parent's after a fork. */
static const struct thread *find_native(const struct remote *remote, struct task_walk *walk,
                                        uint64_t native, uint64_t context)
{
    const struct thread *thread = walk_thread(
        walk, &(struct thread_ref){.inner_tid = (pid_t)remote_get(remote, native, NATIVE_TID)});
    uint64_t top = remote_get(remote, context, CONTEXT_MACHINE_TOP);
    struct thread_ref by_memory = {
        .pointer = remote_get(remote, native, NATIVE_PTHREAD),
        .stack = {top - remote_get(remote, context, CONTEXT_MACHINE_SIZE), top}};
    return thread ? thread : walk_thread(walk, &by_memory);
}

static void read_thread(const struct remote *remote, struct task_walk *walk,
                        struct ruby_thread *thread)
{
    uint64_t address = thread->address, context = remote_get(remote, address, THREAD_CONTEXT);
    uint64_t native = layout_has(remote->layout, THREAD_NATIVE)
                          ? remote_get(remote, address, THREAD_NATIVE)
                          : address;
    thread->has_native = native;
    thread->native = native ? find_native(remote, walk, native, context) : NULL;
    if (walk->scope == COPY_INDEX)
        return;
    thread->fiber = remote_get(remote, context, CONTEXT_FIBER);
    thread->name = remote_get(remote, address, THREAD_NAME);
    thread->is_locking = remote_get(remote, address, THREAD_LOCKING);
    thread->sleeps_for_ever = remote_get(remote, address, THREAD_STATUS) == STATUS_STOPPED_FOR_EVER;
    ruby_read_calls(remote, context, &thread->stack);
    if (thread->stack.calls.count && !thread->stack.calls.items->instruction)
        thread->awaited = ruby_awaited_by(remote, thread->stack.calls.items);
}

static void read_ractor(const struct remote *remote, uint64_t ractor, struct task_walk *walk,
                        struct ruby_threads *threads)
{
    AUTO_FREE struct members all = {0}, queued = {0};
    threads->is_broken |=
        !read_list(remote, remote_address(remote, ractor, RACTOR_THREADS), 0, &all);
    read_list(remote, remote_address(remote, ractor, RACTOR_GVL_QUEUE),
              remote_constant(remote, THREAD_GVL_NODE), &queued);
    vector_sort(&queued.list, compare_leading_u64);
    VECTOR_EACH (address, &all.list) {
        if (remote_get(remote, *address, THREAD_RACTOR) != ractor) {
            threads->is_broken = true;
            break;
        }
        size_t after = vector_upper_bound(&queued.list, *address);
        struct ruby_thread thread = {
            *address, .gvl_word = remote_address(remote, ractor, RACTOR_GVL_OWNER),
            .gvl_owner = remote_get(remote, ractor, RACTOR_GVL_OWNER),
            .wants_gvl = after && queued.list.items[after - 1] == *address};
        read_thread(remote, walk, &thread);
        vector_push(&threads->list, thread);
    }
}

static void read_lists(const struct remote *remote, uint64_t vm, struct task_walk *walk,
                       struct ruby_threads *threads)
{
    AUTO_FREE struct members ractors = {0};
    threads->is_broken = !read_list(remote, remote_address(remote, vm, VM_RACTORS),
                                    remote_constant(remote, RACTOR_NODE), &ractors);
    for (size_t i = 0; i < ractors.list.count && !(i && threads->is_broken); i++)
        read_ractor(remote, ractors.list.items[i], walk, threads);
}

void ruby_threads_read(const struct remote *remote, uint64_t vm, struct task_walk *walk,
                       struct ruby_threads *threads)
{
    if (!walk_is_of_one_thread(walk))
        read_lists(remote, vm, walk, threads);
    struct hash_map listed = {0};
    VECTOR_EACH (thread, &threads->list)
        hash_map_put(&listed, thread->address, 0);
    AUTO_VECTOR struct thread_keys addresses = walk_thread_keys(walk, RUBY_LABEL);
    VECTOR_EACH (address, &addresses.list) {
        if (hash_map_find(&listed, *address))
            continue;
        uint64_t ractor = remote_get(remote, *address, THREAD_RACTOR);
        struct ruby_thread thread = {*address,
                                     .gvl_word = remote_address(remote, ractor, RACTOR_GVL_OWNER)};
        // Who holds the GVL is told as of the instant, which a later copy must not overwrite.
        if (!walk_is_of_one_thread(walk) || walk->reader->threads->consistent)
            thread.gvl_owner = remote_get(remote, ractor, RACTOR_GVL_OWNER);
        read_thread(remote, walk, &thread);
        vector_push(&threads->list, thread);
    }
    hash_map_free(&listed);
}

void ruby_threads_free(struct ruby_threads *threads)
{
    VECTOR_EACH (thread, &threads->list)
        vector_free(&thread->stack.calls);
    vector_free(&threads->list);
}
