#include "runtimes/python/world.h"

#include "base/text.h"

void py_each_module(struct py_world *world, const char *name,
                    void (*visit)(void *argument, uint64_t module), void *argument)
{
    VECTOR_EACH (item, &world->modules.list)
        if (same_string(py_string(&world->live, item->key), name))
            visit(argument, item->value);
}

void py_warn_damage(struct py_world *world, const char *what)
{
    walk_warn_of_loss(world->walk, "runtime_unreadable",
                      "Python's %s cannot be read whole: its records are damaged, or kept changing",
                      what);
}

const struct wait *py_wait_of(const struct py_world *world, const struct py_thread *thread)
{
    return thread->stack.calls.count ? walk_task(world->walk, thread->record.thread)->task.wait
                                     : NULL;
}
