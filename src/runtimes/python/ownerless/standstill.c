/*
 * A program that has nothing to do may come to rest in the same way. So it takes a sign that it was
 * not meant: a wait for a result, or a thread that it has started and that has ended.
 */
#include "runtimes/python/ownerless/standstill.h"

#include "runtimes/python/containers.h"
#include "runtimes/python/library_waits.h"
#include "runtimes/python/ownerless/references.h"
#include "target/proc.h"

#include <signal.h>

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define MOST_ITEMS 1000

/* Python has its own handler for SIGINT, faulthandler for crashes, and libc for two more. */
static bool has_handlers(const struct target *target)
{
    const uint64_t usual = SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |
                           SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGABRT) |
                           SIGNAL_BIT(32) | SIGNAL_BIT(33);
    struct proc_status status;
    return target->core || !proc_read_status(target->task_dir, target->live_tid, &status) ||
           status.caught_signals & ~usual;
}

/* The locks of multiprocessing are in shared memory. */
static bool waits_for_own_threads(struct py_world *world, const struct py_thread *thread)
{
    const struct wait *wait = py_wait_of(world, thread);
    const struct mapping *mapping = maps_find(world->process->maps, thread->futex);
    return wait && !wait_is_timed(wait) && !wait_has(wait, WAIT_GLOBAL) && mapping &&
           !mapping->shared && thread->record.thread->consistent;
}

static bool is_ended_thread(struct py_world *world, uint64_t object)
{
    struct py_heap *live = &world->live;
    uint64_t pthread;
    if (!py_base_named(live, object, "Thread") ||
        !py_integer(live, py_attribute(live, object, "_ident"), &pthread))
        return false;
    VECTOR_EACH (thread, world->threads)
        if (thread->pthread == pthread)
            return false;
    return true;
}

/* Among these values, or in those that are containers or instances. */
static bool any_ended_thread(struct py_world *world, const struct py_items *values)
{
    AUTO_OWNER(struct py_items, list) inner = {0};
    VECTOR_EACH (value, &values->list) {
        if (is_ended_thread(world, value->value))
            return true;
        py_contents(&world->live, value->value, &inner);
        for (size_t i = 0; i < MIN(inner.list.count, MOST_ITEMS); i++)
            if (is_ended_thread(world, inner.list.items[i].value))
                return true;
    }
    return false;
}

static bool knows_ended_thread(struct py_world *world, const struct py_thread *thread)
{
    struct py_heap *live = &world->live;
    AUTO_OWNER(struct py_items, list) values = {0};
    VECTOR_EACH (call, &thread->stack.calls) {
        if (py_code_of(call)->library_file)
            continue;
        py_dict_items(live, py_get(live, call->record, CALL_GLOBALS), &values);
        for (size_t slot = 0; slot < py_code_of(call)->variable_count; slot++)
            vector_push(&values.list,
                        (struct py_item){.value = py_call_variable(live, call, slot)});
        if (any_ended_thread(world, &values))
            return true;
    }
    return false;
}

void py_observe_standstill(struct py_world *world)
{
    if (world->threads->count != world->walk->reader->thread_count)
        return;
    bool any_owed = false, any_ended = false;
    VECTOR_EACH (thread, world->threads) {
        if (!waits_for_own_threads(world, thread))
            return;
        any_owed |= py_wait_is_owed(world, thread) && !py_wait_of(world, thread)->holder_count;
    }
    if (has_handlers(world->process->target))
        return;
    VECTOR_EACH (thread, world->threads)
        any_ended = any_ended || knows_ended_thread(world, thread);
    struct tasks *tasks = world->walk->tasks;
    VECTOR_EACH (thread, world->threads) {
        const struct wait *wait = py_wait_of(world, thread);
        struct py_library_wait library = py_library_wait_of(&world->live, &thread->stack);
        // A bare Lock or an Event without a name is how a thread rests for good.
        if (wait->holder_count || wait_has(wait, WAIT_IDLE) ||
            !(any_owed ? py_wait_is_owed(world, thread)
                       : any_ended && wait->object &&
                             (library.form || same_string(wait->kind, "queue"))))
            continue;
        observe_task(
            tasks->arena, &tasks->observed,
            (struct observation){
                WAIT_IS_ABANDONED, .is_proven = true, .is_owed = true, .rests_on_standstill = true,
                .evidence = any_ended ? "a thread has ended, and all that are left wait too"
                                      : "all other threads wait too"},
            py_task_id(thread));
    }
}
