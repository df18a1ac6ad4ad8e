#include "runtimes/python/ownerless/observe.h"

#include "runtimes/python/ownerless/connections.h"
#include "runtimes/python/ownerless/dead_parties.h"
#include "runtimes/python/ownerless/executors.h"
#include "runtimes/python/ownerless/references.h"
#include "runtimes/python/ownerless/standstill.h"

static bool observe_exit(struct py_world *world)
{
    struct tasks *tasks = world->walk->tasks;
    const struct py_thread *exiting = NULL;
    VECTOR_EACH (thread, world->threads)
        if (py_wait_of(world, thread) && py_find_call(&thread->stack, "threading.py", "_shutdown"))
            exiting = thread;
    VECTOR_EACH (thread, world->threads)
        if (exiting && thread != exiting && thread->delays_exit)
            observe_task(
                tasks->arena, &tasks->observed,
                (struct observation){EXIT_IS_AWAITED, .evidence = "the main thread has finished"},
                py_task_id(thread));
    return exiting;
}

void py_observe(struct py_world *world)
{
    const struct observations *observed = &world->walk->tasks->observed;
    size_t before = observed->list.count;
    py_observe_executors(world);
    py_observe_connections(world);
    py_observe_dead_parties(world);
    if (world->walk->wants_fibers)
        py_observe_unreferenced(world);
    // That nothing moves says least about why.
    if (!observe_exit(world) && observed->list.count == before)
        py_observe_standstill(world);
}
