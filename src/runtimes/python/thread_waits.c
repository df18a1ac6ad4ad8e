#include "runtimes/python/thread_waits.h"

#include "arch/syscalls.h"
#include "base/text.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/library_waits.h"
#include "runtimes/python/with_blocks.h"

void py_holders_index(struct py_holders *holders)
{
    struct py_heap *live = &holders->world->live;
    VECTOR_EACH (thread, holders->world->threads) {
        hash_map_put(&holders->by_identity, thread->pthread, (uintptr_t)thread);
        hash_map_put(&holders->by_identity, thread->state, (uintptr_t)thread);
        py_resolve_managers(live, &thread->stack, &thread->managers);
        VECTOR_EACH (manager, &thread->managers.list)
            claim_add(&holders->claims,
                      (struct claim){manager->value, (uintptr_t)thread, CLAIM_EXCLUSIVE});
        VECTOR_EACH (call, &thread->stack.calls)
            if (!thread->record.has_moved &&
                py_call_is(call, "concurrent/futures/*", "_WorkItem.run"))
                claim_add(
                    &holders->claims,
                    (struct claim){py_attribute(live, py_call_variable(live, call, 0), "future"),
                                   (uintptr_t)thread, CLAIM_EXCLUSIVE});
    }
}

void py_holders_free(struct py_holders *holders)
{
    hash_map_free(&holders->by_identity);
    vector_free(&holders->claims.list);
    vector_free(&holders->links);
}

static bool link_to(struct py_holders *holders, const struct py_thread *thread, bool is_read)
{
    if (thread)
        vector_push(&holders->links,
                    (struct task_link){.thread = thread->record.found.thread, .is_read = is_read});
    return thread;
}

static bool link_by_identity(struct py_holders *holders, uint64_t identity, bool is_read)
{
    return identity && link_to(holders, hash_map_pointer(&holders->by_identity, identity), is_read);
}

static bool link_to_claimant(struct py_holders *holders, uint64_t object)
{
    return link_to(holders, (void *)(uintptr_t)claims_holder(&holders->claims, object, 0), false);
}

static void describe_gil(struct py_holders *holders, const struct py_gil *gil, struct wait *wait)
{
    *wait = (struct wait){"GIL", WAIT_LOCK, "waiting for the GIL", WAIT_POLLS | WAIT_GLOBAL};
    link_by_identity(holders, gil->is_locked ? gil->last_holder : 0, true);
    const struct py_heap *live = &holders->world->live;
    wait->evidence =
        gil->address
            ? (struct evidence){remote_address(&live->remote, gil->address, GIL_SWITCHES),
                                gil->switches, sizeof(uint64_t)}
            : (struct evidence){live->build->running_state, gil->last_holder, sizeof(uint64_t)};
}

/* In 3.6 the GIL's parts are private variables, and the interpreter's only futexes that are. */
static bool waits_for_gil(const struct py_heap *live, const struct py_thread *thread)
{
    return thread->gil.address
               ? thread->futex - thread->gil.address < remote_size(&live->remote, GIL_WHOLE)
               : live->build->running_state && module_holds(live->build->module, thread->futex);
}

static void describe_library_wait(struct py_holders *holders, const struct py_thread *thread,
                                  const struct py_library_wait *found, struct wait *wait)
{
    struct py_heap *live = &holders->world->live;
    py_word_library_wait(holders->world, &thread->stack, found, wait);
    const char *attribute = found->form->tag == PY_BY_IDENT ? "_ident" : "owner";
    uint64_t pthread;
    if (found->form->tag &&
        py_integer(live, py_attribute(live, found->self, attribute), &pthread)) {
        link_by_identity(holders, pthread, wait->class == WAIT_TASK);
    } else if (same_string(wait->kind, "future")) {
        wait->relation = "worked on by";
        link_to_claimant(holders, found->self);
    } else if (same_string(wait->kind, "exit")) {
        VECTOR_EACH (other, holders->world->threads)
            if (other->delays_exit && other->record.thread != thread->record.thread)
                link_to(holders, other, false);
    }
}

/* A Condition, or a lock of multiprocessing, has the name that the program knows. */
static const char *name_of_lock(struct py_world *world, const struct py_thread *thread)
{
    const struct script_call *call = thread->stack.calls.items;
    bool is_wrapped = py_call_is(call, "*", "*.__enter__") || py_call_is(call, "*", "Condition.*");
    const char *name = is_wrapped ? py_variable_name(&world->variables, &thread->stack,
                                                     py_call_variable(&world->live, call, 0))
                                  : NULL;
    return name ? name : py_variable_name(&world->variables, &thread->stack, thread->lock);
}

/* A bare acquire() leaves no trace, so any thread that is at work may have made one. */
static bool others_are_idle(struct py_world *world, const struct py_thread *thread)
{
    VECTOR_EACH (other, world->threads)
        if (other != thread && !py_library_wait_of(&world->live, &other->stack).form)
            return false;
    return true;
}

/* `with` has put the lock's __exit__ on the stack before it waits. */
static bool enters_block(struct py_heap *live, const struct py_thread *thread)
{
    const struct script_call *call = thread->stack.calls.items;
    for (size_t slot = py_code_of(call)->variable_count; slot < py_code_of(call)->slot_count;
         slot++) {
        uint64_t value = py_call_slot(live, call, slot), self = py_method_self(live, value);
        if (same_string(py_callable_name(live, value), "__exit__") &&
            (self ? self : py_call_slot(live, call, slot + 1)) == thread->lock)
            return true;
    }
    return py_call_is(call, "*", "*.__enter__");
}

static void describe_lock(struct py_holders *holders, const struct py_thread *thread,
                          struct wait *wait)
{
    struct py_world *world = holders->world;
    struct py_heap *live = &world->live;
    wait->object = walk_keep(world->walk, name_of_lock(world, thread));
    wait->address = thread->lock;
    if (py_base_named(live, thread->lock, "_thread.RLock")) {
        wait_set(wait, WAIT_LOCK, "RLock", NULL);
        wait->evidence =
            (struct evidence){remote_address(&live->remote, thread->lock, OBJECT_SECOND),
                              thread->owner, sizeof(uint64_t)};
        if (thread->owner && !link_by_identity(holders, thread->owner, true) &&
            !world->threads->is_broken)
            vector_push(&holders->links, (struct task_link){.has_ended = true, .is_read = true});
        return;
    }
    bool is_held = link_to_claimant(holders, thread->lock);
    // Programs also use a Lock as a signal, which one thread acquires and another releases.
    wait_set(wait, is_held || enters_block(live, thread) ? WAIT_LOCK : WAIT_EVENT, "Lock", NULL);
    wait_mark(wait, WAIT_UNCLAIMED,
              !is_held && !wait_is_timed(wait) && py_is(live, thread->lock, "_thread.lock") &&
                  others_are_idle(world, thread));
}

static void describe_simple_queue(struct py_world *world, const struct py_thread *thread,
                                  struct wait *wait)
{
    wait_set(wait, WAIT_EVENT, "queue", "waiting in SimpleQueue.get[ on {object}]");
    wait->object =
        walk_keep(world->walk, py_variable_name(&world->variables, &thread->stack, thread->lock));
}

void py_describe_thread_wait(struct py_holders *holders, const struct py_thread *thread,
                             struct found_task *found)
{
    struct py_world *world = holders->world;
    struct wait *wait = &found->wait;
    if (!thread->futex)
        return;
    holders->links.count = 0;
    const struct syscall *call = &thread->record.thread->syscall;
    wait_may_end(wait, BY_TIMEOUT,
                 syscall_is_timed(syscall_info(world->walk->reader->arch, call->number), call));
    struct py_library_wait library = py_library_wait_of(&world->live, &thread->stack);
    if (waits_for_gil(&world->live, thread)) {
        if (!found->global_lock)
            describe_gil(holders, &thread->gil, wait);
    } else if (library.form && !starts_with(library.form->place, "asyncio") &&
               !found->global_lock) {
        describe_library_wait(holders, thread, &library, wait);
    } else if (py_base_named(&world->live, thread->lock, "_queue.SimpleQueue")) {
        describe_simple_queue(world, thread, wait);
    } else if (thread->lock) {
        describe_lock(holders, thread, wait);
    }
    found->holders = holders->links.items;
    found->holder_count = holders->links.count;
}
