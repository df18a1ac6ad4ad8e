#include "runtimes/python/library_waits.h"

#include "base/text.h"
#include "runtimes/python/containers.h"

#define POOL_IS_IDLE "queue", WAIT_EVENT, "waiting for work in a pool", WAIT_IDLE

/* A row without a kind is a helper of another. One without words is named by its function. */
static const struct wait_form forms[] = {
    {"threading.py", LIST("Condition.wait", "Condition.wait_for"), "condition"},
    {"threading.py", LIST("Event.wait"), "event"},
    {"threading.py", LIST("Semaphore.acquire"), "semaphore"},
    {"threading.py", LIST("Barrier._*", "Thread._wait_for_tstate_lock")},
    {"threading.py", LIST("Barrier.wait"), "barrier"},
    {"threading.py", LIST("Timer.run"), "timer", WAIT_TIME, "waiting in a Timer"},
    {"threading.py", LIST("Thread.join"), "join", WAIT_TASK, "waiting in Thread.join",
     .tag = PY_BY_IDENT},
    {"threading.py", LIST("_shutdown"), "exit", WAIT_TASK,
     "waiting at exit for the threads that are not daemons"},
    {"queue.py", LIST("*Queue.get", "Queue.put", "Queue.join"), "queue"},
    {"concurrent/futures/_base.py", LIST("Future.result", "Future.exception"), "future", WAIT_TASK},
    {"concurrent/futures/_base.py", LIST("wait", "as_completed"), "future", WAIT_TASK,
     "waiting in futures.{detail}"},
    {"concurrent/futures/*", LIST("_worker", "_process_worker"), POOL_IS_IDLE},
    {"multiprocessing/synchronize.py", LIST("SemLock.__enter__")},
    {"multiprocessing/synchronize.py", LIST("Condition.wait"), "condition"},
    {"multiprocessing/synchronize.py", LIST("Event.wait"), "event"},
    {"multiprocessing/queues.py", LIST("*Queue.get", "*Queue.put", "*Queue.join"), "queue"},
    {"multiprocessing/queues.py", LIST("*_feed"), POOL_IS_IDLE},
    {"multiprocessing/pool.py", LIST("ApplyResult.wait"), "future", WAIT_TASK},
    {"multiprocessing/pool.py", LIST("worker", "*_handle_tasks"), POOL_IS_IDLE},
    {"<frozen importlib._bootstrap>", LIST("_ModuleLock.acquire"), "import", WAIT_LOCK,
     .tag = PY_BY_OWNER},
    {"asyncio/locks.py", LIST("Lock.acquire"), "asyncio.Lock", WAIT_LOCK},
    {"asyncio/locks.py", LIST("Event.wait"), "event"},
    {"asyncio/locks.py", LIST("Condition.wait", "Condition.wait_for"), "condition"},
    {"asyncio/locks.py", LIST("Semaphore.acquire"), "semaphore"},
    {"asyncio/locks.py", LIST("Barrier._*")},
    {"asyncio/locks.py", LIST("Barrier.wait"), "barrier"},
    {"asyncio/queues.py", LIST("Queue.*"), "queue"},
    {"asyncio/tasks.py", LIST("sleep"), "sleep", WAIT_TIME, "waiting in asyncio.sleep"},
    {"asyncio/tasks.py", LIST("_wait"), "task", WAIT_TASK, "waiting in asyncio.wait"},
    {"asyncio/tasks.py", LIST("wait_for"), "task", WAIT_TASK, "waiting in asyncio.wait_for"},
    {"asyncio/taskgroups.py", LIST("TaskGroup.*aexit*"), "task", WAIT_TASK,
     "waiting for the tasks of a TaskGroup"},
    {"asyncio/streams.py", LIST("StreamReader._wait_for_data"), "stream", WAIT_PEER,
     "waiting to read from a stream"},
    {"asyncio/streams.py", LIST("*._drain_helper"), "stream", WAIT_PEER,
     "waiting to write to a stream"},
    {"asyncio/base_subprocess.py", LIST("*._wait"), "child", WAIT_TASK, "waiting for a subprocess"},
    {"asyncio/base_events.py", LIST("Server.serve_forever"), "server", WAIT_EVENT,
     "waiting in Server.serve_forever", WAIT_IDLE},
    {0},
};

/* Many tasks run the same code. */
static const struct wait_form *form_of(struct py_code *code)
{
    if (code->library_file && code->form_name != code->name)
        code->form = wait_form_find(forms, code->library_file, code->form_name = code->name);
    return code->form;
}

/* Queue.get waits in Condition.wait, and the outer one is what the program has asked for. */
struct py_library_wait py_library_wait_of(struct py_heap *live, const struct script_stack *stack)
{
    struct py_library_wait found = {0};
    VECTOR_EACH (call, &stack->calls) {
        const struct wait_form *form = form_of(py_code_of(call));
        if (!form ||
            (found.form && form->class == WAIT_TASK && starts_with(form->place, "asyncio")))
            break;
        if (form->kind)
            found = (struct py_library_wait){form, call};
        if (form->class != WAIT_EVENT)
            break;
    }
    found.self = found.form ? py_call_named(live, found.call, "self") : 0;
    return found;
}

void py_word_library_wait(struct py_world *world, const struct script_stack *stack,
                          const struct py_library_wait *found, struct wait *wait)
{
    const struct wait_form *form = found->form;
    struct py_heap *live = &world->live;
    wait_take_form(wait, form);
    wait->detail = walk_keep(world->walk, py_code_of(found->call)->name);
    if (form->words)
        return;
    wait->object =
        walk_keep(world->walk, same_string(form->kind, "import")
                                   ? py_string(live, py_attribute(live, found->self, "name"))
                                   : py_variable_name(&world->variables, stack, found->self));
    if (form->class == WAIT_LOCK)
        wait->address = found->self;
    else
        wait->words = "waiting in {detail}[ on {object}]";
}
