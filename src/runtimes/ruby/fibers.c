#include "runtimes/ruby/fibers.h"

#include "runtimes/ruby/waits.h"

/* A jump buffer, whose size depends on the build, lies between a fiber's start and its handle. */
#define FARTHEST_HANDLE 1024

struct waiter {
    struct wait *wait;
    struct waiter *next;
};

void ruby_fibers_note_thread(struct ruby_fibers *fibers, const struct ruby_thread *thread)
{
    if (thread->record.thread && thread->fiber)
        hash_map_put(&fibers->tids, thread->fiber, (uint64_t)thread->record.thread->tid);
}

/* A fiber has its execution context in it, and that points back to it. */
static uint64_t fiber_of(const struct remote *remote, const struct stack_in_progress *parked)
{
    uint64_t back = remote_constant(remote, FIBER_CONTEXT) + remote_constant(remote, CONTEXT_FIBER);
    uint64_t sp = parked->trace->frames.items[0].sp;
    for (size_t i = 0; i < parked->handle_count; i++) {
        uint8_t bytes[FARTHEST_HANDLE];
        struct span before = {.start = parked->handles[i] - sizeof(bytes), .bytes = bytes};
        before.size = remote->memory->read(remote->memory, before.start, bytes, sizeof(bytes));
        for (size_t at = before.size; at >= sizeof(sp);) {
            at -= sizeof(sp);
            uint64_t fiber = record_word(before, at);
            if (fiber != before.start + at - back)
                continue;
            uint64_t context = remote_address(remote, fiber, FIBER_CONTEXT);
            if (remote_get(remote, context, CONTEXT_MACHINE_TOP) - sp <=
                remote_get(remote, context, CONTEXT_MACHINE_SIZE))
                return fiber;
        }
    }
    return 0;
}

static void set_holder(struct arena *arena, struct wait *wait, struct holder holder)
{
    wait->holders = arena_copy(arena, &holder, sizeof(holder));
    wait->holder_count = 1;
}

static void add_wait(struct ruby_fibers *fibers, const struct stack_in_progress *parked,
                     const struct ruby_awaited *lock)
{
    struct wait found = ruby_lock_wait(lock);
    struct wait *wait = parked->task->wait = arena_copy(parked->arena, &found, sizeof(found));
    wait->ended_by = BY_OUTSIDER;
    const char *id = hash_map_pointer(&fibers->ids, lock->fiber);
    const uint64_t *tid = hash_map_find(&fibers->tids, lock->fiber);
    struct waiter waiter = {wait, hash_map_pointer(&fibers->waiters, lock->fiber)};
    if (id || tid)
        set_holder(parked->arena, wait, (struct holder){.tid = tid ? (pid_t)*tid : 0, .fiber = id});
    else
        hash_map_put(&fibers->waiters, lock->fiber,
                     (uintptr_t)arena_copy(parked->arena, &waiter, sizeof(waiter)));
}

void ruby_fibers_visit(struct ruby_fibers *fibers, struct ruby_namer *namer,
                       const struct interpreter_loop *loop, const struct stack_in_progress *parked)
{
    const struct remote *live = &namer->cached;
    uint64_t context = remote_address(live, fiber_of(live, parked), FIBER_CONTEXT);
    if (!context)
        return;
    uint64_t fiber = ruby_owner_name(live, context);
    AUTO_OWNER(struct script_stack, calls) stack = {0};
    ruby_read_calls(live, context, &stack);
    ruby_name_calls(namer, &stack, false);
    struct ruby_awaited lock = ruby_lock_of_parked(live, &stack, fiber);
    const char *id = parked->task->id;
    if (!script_stack_splice(&stack, loop, parked, namer->direct.memory) || !id)
        return;
    hash_map_put(&fibers->ids, fiber, (uintptr_t)id);
    for (struct waiter *waiter = hash_map_pointer(&fibers->waiters, fiber); waiter;
         waiter = waiter->next)
        set_holder(parked->arena, waiter->wait, (struct holder){.fiber = id});
    if (lock.fiber)
        add_wait(fibers, parked, &lock);
}

void ruby_fibers_free(struct ruby_fibers *fibers)
{
    hash_map_free(&fibers->ids);
    hash_map_free(&fibers->waiters);
    hash_map_free(&fibers->tids);
}
