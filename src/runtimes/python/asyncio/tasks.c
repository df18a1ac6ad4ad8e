#include "runtimes/python/asyncio/tasks.h"

#include "base/text.h"
#include "runtimes/python/asyncio/awaits.h"
#include "runtimes/python/asyncio/task_lists.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/generators.h"
#include "runtimes/python/with_blocks.h"

#include <inttypes.h>

/* A Future's size differs between patch releases, which moves what is at its end and after it. */
static uint64_t shifted(struct py_heap *heap, uint64_t future)
{
    const struct py_type *native = py_base_named(heap, future, "_asyncio.Future");
    return native ? future + native->size - remote_size(&heap->remote, FUTURE_WHOLE) : 0;
}

static bool is_pending(struct py_heap *heap, uint64_t future)
{
    uint64_t native = shifted(heap, future);
    if (native)
        return py_get(heap, native, FUTURE_STATE) == 0;
    const char *state = py_string(heap, py_attribute(heap, future, "_state"));
    return !state || same_string(state, "PENDING");
}

static void read_task(UNUSED void *argument, struct py_heap *heap, struct py_fiber *task)
{
    struct {
        uint64_t awaited, coroutine, name;
    } parts = {0};
    if (py_base_named(heap, task->address, "_asyncio.Task")) {
        uint64_t native = shifted(heap, task->address);
        parts.awaited = py_get(heap, native, TASK_AWAITED);
        parts.coroutine = py_get(heap, native, TASK_COROUTINE);
        parts.name = py_get(heap, native, TASK_NAME);
    } else { // The class that is written in Python, which nest_asyncio chooses.
        parts.awaited = py_attribute(heap, task->address, "_fut_waiter");
        parts.coroutine = py_attribute(heap, task->address, "_coro");
        parts.name = py_attribute(heap, task->address, "_name");
    }
    if (!py_type_of(heap, parts.coroutine)->address || !is_pending(heap, task->address))
        return;
    uint64_t number;
    task->name = py_integer(heap, parts.name, &number)
                     ? arena_printf(&heap->arena, "Task-%" PRIu64, number)
                     : py_string(heap, parts.name);
    bool is_parked =
        parts.awaited && !py_is(heap, parts.awaited, "NoneType") && is_pending(heap, parts.awaited);
    enum py_generator_state state = py_await_chain(heap, parts.coroutine, &task->stack);
    task->state = state == GENERATOR_IS_RUNNING ? FIBER_RUNNING
                  : state == GENERATOR_IS_NEW   ? FIBER_NEW
                  : is_parked                   ? FIBER_PARKED
                                                : FIBER_RUNNABLE;
    task->awaited = task->state == FIBER_PARKED ? parts.awaited : 0;
    task->awaits_task = task->awaited && (py_base_named(heap, task->awaited, "_asyncio.Task") ||
                                          py_base_named(heap, task->awaited, "Task"));
    if (task->state != FIBER_RUNNING)
        py_list_managers(heap, &task->stack, &task->managers);
}

static struct py_thread *thread_running(struct py_world *world, const struct py_fiber *task)
{
    const struct script_call *own = task->stack.calls.items;
    if (task->state != FIBER_RUNNING || !task->stack.calls.count)
        return NULL;
    VECTOR_EACH (thread, world->threads)
        VECTOR_EACH (call, &thread->stack.calls)
            if (call->record == own->record &&
                py_code_of(call)->identity == py_code_of(own)->identity)
                return thread;
    return NULL;
}

/* What a task was seen to wait for, at the first look. */
struct first_look {
    struct wait wait;
    uint64_t holders; /* a hash of them, or 0 if there are none */
};

static uint64_t hash_holders(const struct found_task *found)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < found->holder_count; i++)
        hash = hash_mix(hash, found->holders[i].key) | 1;
    return hash;
}

/*
 * The holders are read later than the tasks, from objects that may have been freed by then. So they
 * count only if a second look gives the same, and the task has not run up to the time between both.
 */
static void look_again(struct py_awaits *awaits, const struct py_fiber *task,
                       const struct py_fibers *between, uint64_t holders, struct found_task *found)
{
    const struct py_fiber *later = py_fibers_find(between, task->address);
    if (!later || later->fingerprint != task->fingerprint)
        return;
    struct found_task again = {0};
    py_describe_await(awaits, task, &again);
    if (hash_holders(&again) == holders) {
        found->holders = again.holders;
        found->holder_count = again.holder_count;
    }
}

static void add_tasks(struct py_world *world, struct py_awaits *awaits,
                      const struct py_fibers *tasks)
{
    AUTO_FREE(struct first_look) looks = xcalloc(tasks->list.count + 1, sizeof(*looks));
    AUTO_OWNER(struct py_items, list) with_holders = {0};
    for (size_t i = 0; i < tasks->list.count; i++) {
        struct found_task found = {0};
        py_describe_await(awaits, &tasks->list.items[i], &found);
        looks[i] = (struct first_look){found.wait, hash_holders(&found)};
        if (looks[i].holders)
            vector_push(&with_holders.list,
                        (struct py_item){.value = tasks->list.items[i].address});
    }
    struct py_fibers between = {0};
    py_fibers_read(world, &with_holders, read_task, NULL, &between);
    page_cache_forget(world->cache);

    for (size_t i = 0; i < tasks->list.count; i++) {
        const struct py_fiber *task = &tasks->list.items[i];
        if (task->state == FIBER_DONE)
            continue;
        struct found_task found = {
            .task.runtime = PY_ASYNCIO_LABEL, .wait = looks[i].wait, .holds_up_loop = true};
        if (looks[i].holders)
            look_again(awaits, task, &between, looks[i].holders, &found);
        if (!py_fiber_add(world, task, thread_running(world, task), &found))
            break;
    }
    py_fibers_free(&between);
}

void py_add_asyncio_tasks(struct py_world *world)
{
    AUTO_OWNER(struct py_items, list) addresses = {0};
    py_list_tasks(world, &addresses);
    struct py_fibers tasks = {0};
    py_fibers_read(world, &addresses, read_task, NULL, &tasks);
    struct py_awaits awaits = {world, &tasks};
    py_awaits_index(&awaits);
    add_tasks(world, &awaits, &tasks);
    py_awaits_free(&awaits);
    py_fibers_free(&tasks);
}
