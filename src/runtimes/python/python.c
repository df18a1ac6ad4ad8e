/* CPython: its threads' frames and waits, asyncio's tasks, and greenlets. */
#include "remote/page_cache.h"
#include "runtimes/known_names.h"
#include "runtimes/python/asyncio/tasks.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/greenlets.h"
#include "runtimes/python/library.h"
#include "runtimes/python/ownerless/observe.h"
#include "runtimes/python/qualified_names.h"
#include "runtimes/python/thread_tasks.h"

struct python {
    struct py_threads threads;
    struct process *process;
};

_Static_assert(offsetof(struct python, threads) == 0, "the reader of threads is given the state");

static void *detect(struct process *process, const struct binaries *binaries)
{
    if (!binary_is_readable(binaries->list.items, process, "Python"))
        return NULL;
    struct python *python = xmalloc(sizeof(*python));
    *python = (struct python){{.heap.build = binaries->list.items->facts}, process};
    return python;
}

static void read_modules(struct py_world *world)
{
    AUTO_OWNER(struct py_items, list) own = {0};
    VECTOR_EACH (interpreter, &world->threads->interpreters) {
        py_dict_items(&world->live, py_get(&world->live, *interpreter, INTERPRETER_MODULES), &own);
        VECTOR_EACH (item, &own.list)
            vector_push(&world->modules.list, *item);
    }
}

static void name_threads(struct py_world *world)
{
    VECTOR_EACH (thread, world->threads) {
        if (thread->stack.is_broken && !thread->record.has_moved)
            py_warn_damage(world, "frames");
        // Calls that lead to rubbish may be rubbish themselves.
        if (thread->stack.is_broken || thread->record.has_moved)
            thread->stack.calls.count = thread->managers.list.count = thread->lock = 0;
        thread->stack.is_broken = false;
        py_name_calls(&world->live, &thread->stack);
        if (thread->stack.calls.count)
            process_note_script(world->process, world->loop.module);
    }
}

static void describe(void *state, struct task_walk *walk)
{
    struct python *python = state;
    struct py_threads *threads = &python->threads;
    const struct py_build *build = threads->heap.build;
    struct memory *memory = &python->process->target->memory;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, memory);
    struct py_world world = {python->process,
                             walk,
                             {build->module, build->eval},
                             threads,
                             &cache,
                             py_heap_of(build, &cache.memory),
                             py_heap_of(build, memory),
                             .variables.live = &world.live};
    py_thread_reader.begin(threads, &walk->reader->memory);
    threads->items = walk_read_threads(walk, &threads->count, &threads->is_broken);
    name_threads(&world);
    read_modules(&world);
    if (walk->wants_fibers) {
        py_add_greenlets(&world);
        py_add_asyncio_tasks(&world);
    }
    py_add_threads(&world);
    py_observe(&world);
    walk_check_scripts(walk, &world.loop, "Python");
    py_variables_free(&world.variables);
    vector_free(&world.modules.list);
    py_heap_free(&world.direct);
    py_heap_free(&world.live);
}

static void destroy(void *state)
{
    struct python *python = state;
    py_heap_free(&python->threads.heap);
    vector_free(&python->threads.interpreters);
    free(python);
}

const struct runtime python_runtime = {
    .info = {.labels = LIST(PY_LABEL, PY_ASYNCIO_LABEL, PY_GREENLET_LABEL),
             .noun = "task",
             .noun_label = PY_ASYNCIO_LABEL,
             .wait_labels =
                 LIST("GIL", "Lock", "RLock", "asyncio.Lock", "import", "event", "barrier", "exit",
                      "queue", "future", "task", "gather", "stream", "server", "child"),
             .modules = LIST("libpython3*.so*", "python3", "python3.[0-9]*"),
             .interpreters = LIST("_PyEval_EvalFrame*"),
             .is_library = py_frame_is_library,
             .package_of = py_frame_package,
             .is_public = py_frame_is_public},
    .load = py_load,
    .facts_size = sizeof(struct py_build),
    .detect = detect,
    .steps = {&py_thread_reader, .describe = describe, .follows_pointers = true},
    .has_threads = true,
    .has_own_frames = true,
    .destroy = destroy,
};
