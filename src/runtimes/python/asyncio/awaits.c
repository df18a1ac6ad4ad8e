#include "runtimes/python/asyncio/awaits.h"

#include "base/text.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/library_waits.h"
#include "runtimes/python/with_blocks.h"

/* Any of them may end the wait as far as the diagnosis goes, so some stand for all. */
#define MAX_HOLDERS 16

static bool is_set(struct py_heap *live, uint64_t value)
{
    return value && !py_is(live, value, "NoneType");
}

static void note_timeouts(struct py_awaits *awaits, const struct py_fiber *task)
{
    struct py_heap *live = &awaits->world->live;
    VECTOR_EACH (call, &task->stack.calls) {
        bool is_wait_for = py_call_is(call, "asyncio/tasks.py", "wait_for");
        if ((!is_wait_for && !py_call_is(call, "asyncio/tasks.py", "_wait")) ||
            !is_set(live, py_call_named(live, call, "timeout")))
            continue;
        hash_map_put(&awaits->timed, task->address, 0);
        if (is_wait_for)
            hash_map_put(&awaits->timed, py_call_named(live, call, "fut"), 0);
    }
    VECTOR_EACH (manager, &task->managers.list)
        if (py_is(live, manager->value, "Timeout") &&
            (is_set(live, py_attribute(live, manager->value, "_when")) ||
             !py_attribute(live, manager->value, "_state")))
            hash_map_put(&awaits->timed, task->address, 0);
}

void py_awaits_index(struct py_awaits *awaits)
{
    AUTO_OWNER(struct py_items, list) managers = {0};
    VECTOR_EACH (task, &awaits->tasks->list) {
        note_timeouts(awaits, task);
        managers.list.count = 0;
        VECTOR_EACH (manager, &task->managers.list)
            vector_push(&managers.list, *manager);
        if (managers.list.count)
            py_resolve_managers(&awaits->world->live, &task->stack, &managers);
        VECTOR_EACH (manager, &managers.list)
            claim_add(&awaits->claims,
                      (struct claim){manager->value, task->address, CLAIM_EXCLUSIVE});
    }
}

void py_awaits_free(struct py_awaits *awaits)
{
    vector_free(&awaits->claims.list);
    hash_map_free(&awaits->timed);
    vector_free(&awaits->links);
}

static void link_to(struct py_awaits *awaits, uint64_t task)
{
    if (py_fibers_find(awaits->tasks, task))
        vector_push(&awaits->links, (struct task_link){task});
}

static void link_to_members(struct py_awaits *awaits, uint64_t container, struct wait *wait)
{
    AUTO_OWNER(struct py_items, list) members = {0};
    py_members(&awaits->world->live, container, &members);
    vector_sort_by(&members.list, .value);
    VECTOR_EACH (member, &members.list)
        link_to(awaits, member->value);
    wait_may_end(wait, BY_OTHER_EVENT, awaits->links.count > MAX_HOLDERS);
    awaits->links.count = MIN(awaits->links.count, MAX_HOLDERS);
}

static void describe_library_wait(struct py_awaits *awaits, const struct py_fiber *task,
                                  const struct py_library_wait *found, struct wait *wait)
{
    struct py_heap *live = &awaits->world->live;
    py_word_library_wait(awaits->world, &task->stack, found, wait);
    if (wait->class == WAIT_LOCK)
        link_to(awaits, claims_holder(&awaits->claims, found->self, 0));
    else if (py_call_is(found->call, "*", "wait_for"))
        link_to(awaits, py_call_named(live, found->call, "fut"));
    else if (py_call_is(found->call, "*", "TaskGroup.*"))
        link_to_members(awaits, py_attribute(live, found->self, "_tasks"), wait);
    else if (py_call_is(found->call, "*", "_wait")) {
        link_to_members(awaits, py_call_named(live, found->call, "fs"), wait);
        wait_may_end(wait, BY_OTHER_EVENT,
                     !same_string(py_string(live, py_call_named(live, found->call, "return_when")),
                                  "ALL_COMPLETED"));
    }
}

void py_describe_await(struct py_awaits *awaits, const struct py_fiber *task,
                       struct found_task *found)
{
    struct py_world *world = awaits->world;
    struct py_heap *live = &world->live;
    struct wait *wait = &found->wait;
    if (!task->awaited)
        return;
    awaits->links.count = 0;
    wait_may_end(wait, BY_TIMEOUT, hash_map_find(&awaits->timed, task->address));
    struct py_library_wait library = py_library_wait_of(live, &task->stack);
    const struct py_fiber *other =
        task->awaits_task ? py_fibers_find(awaits->tasks, task->awaited) : NULL;
    if (other) {
        wait_set(wait, WAIT_TASK, "task", NULL);
        wait->object = walk_keep(world->walk, other->name);
        link_to(awaits, task->awaited);
    } else if (py_is(live, task->awaited, "_GatheringFuture")) {
        wait_set(wait, WAIT_TASK, "gather", "waiting in asyncio.gather");
        link_to_members(awaits, py_attribute(live, task->awaited, "_children"), wait);
    } else if (library.form) {
        describe_library_wait(awaits, task, &library, wait);
    } else {

        wait->object = walk_keep(world->walk,
                                 py_variable_name(&world->variables, &task->stack, task->awaited));
        wait_set(wait, WAIT_EVENT, "future",
                 wait->object ? "awaiting a future (the variable {object})" : "awaiting a future");
    }
    found->holders = awaits->links.items;
    found->holder_count = awaits->links.count;
}
