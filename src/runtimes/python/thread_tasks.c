#include "runtimes/python/thread_tasks.h"

#include "runtimes/python/containers.h"
#include "runtimes/python/thread_waits.h"

struct listing {
    struct py_world *world;
    struct hash_map objects; /* threading's, by pthread_t */
};

static void index_thread_objects(void *argument, uint64_t threading)
{
    struct listing *listing = argument;
    struct py_heap *live = &listing->world->live;
    AUTO_OWNER(struct py_items, list) active = {0};
    py_dict_items(live, py_attribute(live, threading, "_active"), &active);
    uint64_t pthread;
    VECTOR_EACH (item, &active.list)
        if (py_integer(live, item->key, &pthread))
            hash_map_put(&listing->objects, pthread, item->value);
}

/* A thread that Python did not start leaves its entry behind, and its pthread_t is used again. */
static void identify(struct listing *listing, struct py_thread *thread)
{
    struct py_world *world = listing->world;
    const uint64_t *object = hash_map_find(&listing->objects, thread->pthread);
    AUTO_OWNER(struct py_items, list) attributes = {0};
    py_attributes(&world->live, object ? *object : 0, &attributes);
    uint64_t tid = 0, is_daemon = 1;
    // Before 3.8 only its class tells such an entry.
    if (world->live.build->minor < 8 && object && !py_is(&world->live, *object, "_DummyThread"))
        tid = (uint64_t)thread->record.thread->inner_tid;
    py_integer(&world->live, py_find(&world->live, &attributes, "_native_id"), &tid);
    if (tid != (uint64_t)thread->record.thread->inner_tid &&
        thread->record.thread != world->walk->reader->threads)
        return;
    py_integer(&world->live, py_find(&world->live, &attributes, "_daemonic"), &is_daemon);
    thread->name = py_string(&world->live, py_find(&world->live, &attributes, "_name"));
    thread->delays_exit = !is_daemon;
}

static void add_thread(struct py_world *world, struct py_holders *holders, struct py_thread *thread)
{
    struct found_task found = thread->record.found;
    found.task.name = walk_keep(world->walk, thread->name);
    bool has_gil = thread->gil.is_locked && thread->gil.last_holder == thread->state;
    found.global_lock = has_gil && !thread->record.has_moved &&
                                (thread->record.thread->consistent ||
                                 thread->record.thread->state == THREAD_RUNNING)
                            ? "GIL"
                            : NULL;
    VECTOR_EACH (call, &thread->stack.calls) {
        // Above the callback, another loop may run.
        if (py_call_is(call, "asyncio/base_events.py", "*_run_once"))
            break;
        found.holds_up_loop |= py_call_is(call, "asyncio/events.py", "*_run");
    }
    py_describe_thread_wait(holders, thread, &found);
    script_stack_add(&thread->stack, &world->loop, world->walk, &found);
}

void py_add_threads(struct py_world *world)
{
    struct listing listing = {world};
    py_each_module(world, "threading", index_thread_objects, &listing);
    VECTOR_EACH (thread, world->threads)
        identify(&listing, thread);
    hash_map_free(&listing.objects);

    struct py_holders holders = {world};
    py_holders_index(&holders);
    // A state without calls may be a new thread's, which has its parent's ID until it starts.
    for (int with_calls = 1; with_calls >= 0; with_calls--)
        VECTOR_EACH (thread, world->threads)
            if ((thread->stack.calls.count != 0) == with_calls)
                add_thread(world, &holders, thread);
    py_holders_free(&holders);
}
