#include "runtimes/python/library_waits.h"

#include "base/text.h"
#include "runtimes/python/containers.h"

#define POOL_IS_IDLE "queue", WAIT_EVENT, "waiting for work in a pool", .is_idle = true

static const struct py_wait_form forms[] = {
    {"threading.py", "Condition.wait", "condition"},
    {"threading.py", "Condition.wait_for", "condition"},
    {"threading.py", "Event.wait", "event"},
    {"threading.py", "Semaphore.acquire", "semaphore"},
    {"threading.py", "Barrier._*"},
    {"threading.py", "Barrier.wait", "barrier"},
    {"threading.py", "Timer.run", "timer", WAIT_TIME, "waiting in a Timer"},
    {"threading.py", "Thread._wait_for_tstate_lock"},
    {"threading.py", "Thread.join", "join", WAIT_TASK, "waiting in Thread.join", "_ident"},
    {"threading.py", "_shutdown", "exit", WAIT_TASK,
     "waiting at exit for the threads that are not daemons"},
    {"queue.py", "*Queue.get", "queue"},
    {"queue.py", "Queue.put", "queue"},
    {"queue.py", "Queue.join", "queue"},
    {"concurrent/futures/_base.py", "Future.result", "future", WAIT_TASK},
    {"concurrent/futures/_base.py", "Future.exception", "future", WAIT_TASK},
    {"concurrent/futures/_base.py", "wait", "future", WAIT_TASK, "waiting in futures.wait"},
    {"concurrent/futures/_base.py", "as_completed", "future", WAIT_TASK,
     "waiting in futures.as_completed"},
    {"concurrent/futures/thread.py", "_worker", POOL_IS_IDLE},
    {"concurrent/futures/process.py", "_process_worker", POOL_IS_IDLE},
    {"multiprocessing/synchronize.py", "SemLock.__enter__"},
    {"multiprocessing/synchronize.py", "Condition.wait", "condition"},
    {"multiprocessing/synchronize.py", "Event.wait", "event"},
    {"multiprocessing/queues.py", "*Queue.get", "queue"},
    {"multiprocessing/queues.py", "*Queue.put", "queue"},
    {"multiprocessing/queues.py", "*Queue.join", "queue"},
    {"multiprocessing/queues.py", "*_feed", POOL_IS_IDLE},
    {"multiprocessing/pool.py", "ApplyResult.wait", "future", WAIT_TASK},
    {"multiprocessing/pool.py", "worker", POOL_IS_IDLE},
    {"multiprocessing/pool.py", "*_handle_tasks", POOL_IS_IDLE},
    {"<frozen importlib._bootstrap>", "_ModuleLock.acquire", "import", WAIT_LOCK, NULL, "owner"},

    {"asyncio/locks.py", "Lock.acquire", "asyncio.Lock", WAIT_LOCK},
    {"asyncio/locks.py", "Event.wait", "event"},
    {"asyncio/locks.py", "Condition.wait", "condition"},
    {"asyncio/locks.py", "Condition.wait_for", "condition"},
    {"asyncio/locks.py", "Semaphore.acquire", "semaphore"},
    {"asyncio/locks.py", "Barrier._*"},
    {"asyncio/locks.py", "Barrier.wait", "barrier"},
    {"asyncio/queues.py", "Queue.*", "queue"},
    {"asyncio/tasks.py", "sleep", "sleep", WAIT_TIME, "waiting in asyncio.sleep"},
    {"asyncio/tasks.py", "_wait", "task", WAIT_TASK, "waiting in asyncio.wait"},
    {"asyncio/tasks.py", "wait_for", "task", WAIT_TASK, "waiting in asyncio.wait_for"},
    {"asyncio/taskgroups.py", "TaskGroup.*aexit*", "task", WAIT_TASK,
     "waiting for the tasks of a TaskGroup"},
    {"asyncio/streams.py", "StreamReader._wait_for_data", "stream", WAIT_PEER,
     "waiting to read from a stream"},
    {"asyncio/streams.py", "*._drain_helper", "stream", WAIT_PEER, "waiting to write to a stream"},
    {"asyncio/base_subprocess.py", "*._wait", "child", WAIT_TASK, "waiting for a subprocess"},
    {"asyncio/base_events.py", "Server.serve_forever", "server", WAIT_EVENT,
     "waiting in Server.serve_forever", .is_idle = true},
};

static const struct py_wait_form *form_of(const struct py_call *call)
{
    for (size_t i = 0; call->code->library_file && i < ARRAY_SIZE(forms); i++)
        if (py_call_is(call, forms[i].file, forms[i].function))
            return &forms[i];
    return NULL;
}

/* Queue.get waits in Condition.wait, and the outer one is what the program has asked for. */
struct py_library_wait py_library_wait_of(struct py_heap *live, const struct py_stack *stack)
{
    struct py_library_wait found = {0};
    VECTOR_EACH (call, &stack->calls) {
        const struct py_wait_form *form = form_of(call);
        if (!form || (found.form && form->class == WAIT_TASK && starts_with(form->file, "asyncio")))
            break;
        if (form->kind)
            found = (struct py_library_wait){form, call};
        if (form->class != WAIT_EVENT)
            break;
    }
    found.self = found.form ? py_call_named(live, found.call, "self") : 0;
    return found;
}

void py_word_library_wait(struct py_world *world, const struct py_stack *stack,
                          const struct py_library_wait *found, struct wait *wait)
{
    const struct py_wait_form *form = found->form;
    struct py_heap *live = &world->live;
    struct arena *arena = world->walk->tasks->arena;
    wait_set_kind(wait, form->class, form->kind);
    wait->is_idle = form->is_idle;
    wait->description = form->words;
    if (form->words)
        return;
    wait->object =
        walk_keep(world->walk, same_string(form->kind, "import")
                                   ? py_string(live, py_attribute(live, found->self, "name"))
                                   : py_variable_name(&world->variables, stack, found->self));
    if (form->class == WAIT_LOCK)
        wait->address = found->self;
    else
        wait->description =
            arena_printf(arena, "waiting in %s%s%s", found->call->code->name,
                         wait->object ? " on " : "", wait->object ? wait->object : "");
}
