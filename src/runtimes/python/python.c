/* CPython: its threads' frames and waits, asyncio's tasks, and greenlets. */
#include "remote/page_cache.h"
#include "runtimes/known_names.h"
#include "runtimes/python/asyncio/tasks.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/greenlets.h"
#include "runtimes/python/library.h"
#include "runtimes/python/qualified_names.h"
#include "runtimes/python/thread_tasks.h"

struct python {
    struct py_build build;
    struct process *process;
};

static void *detect(struct process *process)
{
    struct python python = {.process = process};
    if (!py_build_find(&python.build, process->modules, &process->target->memory,
                       process->warnings))
        return NULL;
    struct python *kept = xmalloc(sizeof(*kept));
    *kept = python;
    return kept;
}

static void read_modules(struct py_world *world)
{
    AUTO_ITEMS struct py_items own = {0};
    VECTOR_EACH (interpreter, &world->threads.interpreters) {
        py_dict_items(&world->live, py_get(&world->live, *interpreter, INTERPRETER_MODULES), &own);
        VECTOR_EACH (item, &own.list)
            vector_push(&world->modules.list, *item);
    }
}

static void list_tasks(struct python *python, struct py_world *world)
{
    if (world->threads.is_broken)
        py_warn_damage(world, "list of threads");
    VECTOR_EACH (thread, &world->threads.list) {
        struct found_task found = py_thread_as_found(thread);
        thread->has_moved = walk_saw_move(world->walk, &found);
        if (thread->stack.is_broken && !thread->has_moved)
            py_warn_damage(world, "frames");
        // Calls that lead to rubbish may be rubbish themselves.
        if (thread->stack.is_broken || thread->has_moved)
            thread->stack.calls.count = thread->managers.list.count = thread->lock = 0;
        py_qualify_names(&world->live, &thread->stack);
        if (thread->stack.calls.count)
            process_note_script(python->process, python->build.module);
    }
    read_modules(world);
    if (world->walk->wants_fibers) {
        py_add_greenlets(world);
        py_add_asyncio_tasks(world);
    }
    py_add_threads(world);
    walk_check_scripts(world->walk,
                       &(struct interpreter_loop){python->build.module, python->build.eval},
                       "Python");
}

static void walk(void *state, struct task_walk *walk)
{
    struct python *python = state;
    struct memory *memory = &python->process->target->memory;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, memory);
    struct py_heap heap = py_heap_of(&python->build, &walk->reader->memory);
    struct py_world world = {python->process,
                             walk,
                             .cache = &cache,
                             .live = py_heap_of(&python->build, &cache.memory),
                             .direct = py_heap_of(&python->build, memory),
                             .variables.live = &world.live};
    py_threads_read(&heap, walk, &world.threads);
    if (walk->pass == PASS_FINAL) {
        list_tasks(python, &world);
    } else {
        VECTOR_EACH (thread, &world.threads.list) {
            struct found_task found = py_thread_as_found(thread);
            walk_add(walk, &found);
        }
    }
    py_threads_free(&world.threads);
    py_variables_free(&world.variables);
    vector_free(&world.modules.list);
    py_heap_free(&world.direct);
    py_heap_free(&world.live);
    py_heap_free(&heap);
}

const struct runtime python_runtime = {
    .info = {.labels = LIST(PY_LABEL, PY_ASYNCIO_LABEL, PY_GREENLET_LABEL),
             .wait_labels =
                 LIST("GIL", "Lock", "RLock", "asyncio.Lock", "import", "event", "barrier", "exit",
                      "queue", "future", "task", "gather", "stream", "server", "child"),
             .modules = LIST("libpython3*.so*", "python3", "python3.[0-9]*"),
             .interpreters = LIST("_PyEval_EvalFrame*"),
             .is_library = py_frame_is_library,
             .is_package = py_frame_is_package,
             .is_public = py_frame_is_public},
    .detect = detect,
    .walk = walk,
    .follows_pointers = true,
    .has_threads = true,
    .has_own_frames = true,
    .destroy = free,
};
