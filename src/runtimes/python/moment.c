#include "runtimes/python/moment.h"
#include "tasks/interpreter_runs.h"

#define READINGS 6

/* No Python code runs without the GIL. */
static bool never_had_gil(struct py_world *world, const struct py_thread *thread,
                          const struct py_gil *before)
{
    struct py_gil now = py_gil_read(&world->direct, thread->interpreter);
    return before && !world->live.build->is_free_threaded && now.switches == before->switches &&
           now.last_holder != thread->state && before->last_holder != thread->state;
}

static bool readings_agree(struct py_world *world, const struct py_thread *thread)
{
    struct found_task found = py_thread_as_found(thread);
    const struct py_stack *stack = &thread->stack;
    return !stack->is_broken && (thread->is_late || !walk_saw_move(world->walk, &found)) &&
           (!stack->calls.count ||
            thread_is_at_instruction(thread->thread, stack->calls.items->instruction));
}

static void keep_shared_callers(struct py_stack *stack, const struct py_stack *other)
{
    size_t shared = 0, most = MIN(stack->calls.count, other->calls.count);
    while (shared < most && py_call_fingerprint(vector_last(&stack->calls) - shared) ==
                                py_call_fingerprint(vector_last(&other->calls) - shared))
        shared++;
    if (shared)
        memmove(stack->calls.items, stack->calls.items + stack->calls.count - shared,
                shared * sizeof(*stack->calls.items));
    stack->calls.count = shared;
}

/* Two readings in a row that are equal are true. Else the callers that all of them share are. */
static void read_again(struct py_world *world, struct py_thread *thread)
{
    AUTO_STACK struct py_stack reading = {0}, shared = {0};
    uint64_t last = 0;
    size_t sound = 0;
    for (int round = 0; round < READINGS; round++) {
        // Code that an earlier reading met may have been freed, and other code put in its place.
        hash_map_free(&world->direct.codes);
        hash_map_free(&world->direct.strings);
        py_stack_of_thread(&world->direct, thread->state, true, &reading);
        if (reading.is_broken)
            continue;
        uint64_t fingerprint = py_stack_fingerprint(&reading);
        bool is_repeated = sound++ && fingerprint == last;
        last = fingerprint;
        if (sound == 1 || is_repeated) {
            struct py_stack taken = reading;
            reading = shared;
            shared = taken;
        } else {
            keep_shared_callers(&shared, &reading);
        }
        if (is_repeated)
            break;
    }
    struct py_stack old = thread->stack;
    thread->stack = shared;
    shared = old;
    // A thread that has ended meanwhile may have left its state to another.
    if (sound < 2 || !py_thread_lives(&world->direct, thread))
        thread->stack.calls.count = 0;
}

void py_mend_thread_list(struct py_world *world)
{
    struct hash_map known = {0};
    VECTOR_EACH (thread, &world->threads.list)
        hash_map_put(&known, thread->state, 0);
    for (int round = 0; world->threads.is_broken && round < READINGS; round++) {
        struct py_threads now = {0};
        py_threads_read(&world->direct, world->walk, &now);
        world->threads.is_broken = now.is_broken;
        VECTOR_EACH (thread, &now.list) {
            if (now.is_broken || hash_map_find(&known, thread->state))
                continue;
            thread->is_late = true;
            vector_push(&world->threads.list, *thread);
            *thread = (struct py_thread){0};
        }
        py_threads_free(&now);
    }
    hash_map_free(&known);
}

void py_settle_thread(struct py_world *world, struct py_thread *thread, const struct py_gil *before)
{
    if ((thread->thread->consistent && !thread->is_late) || never_had_gil(world, thread, before) ||
        readings_agree(world, thread))
        return;
    thread->has_moved = true;
    thread->futex = thread->lock = thread->managers.list.count = 0;
    read_again(world, thread);
    if (thread->stack.calls.count)
        walk_drop_reading(world->walk, thread->thread);
}
