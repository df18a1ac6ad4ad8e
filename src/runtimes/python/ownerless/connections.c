#include "runtimes/python/ownerless/connections.h"

#include "remote/ownership.h"
#include "runtimes/heap_search.h"
#include "runtimes/python/containers.h"

struct search {
    struct py_heap *live;
    uint64_t pool;
    struct ownership *ownership;
    struct py_items contents;
    struct py_items leases; /* each of a record, and the proxy that its borrower has got */
};

static uint64_t awaited_pool(struct py_world *world, const struct py_thread *thread)
{
    if (!py_wait_of(world, thread) ||
        !py_call_is(thread->stack.calls.items, "threading.py", "*wait"))
        return 0;
    VECTOR_EACH (call, &thread->stack.calls)
        if (string_matches(py_code_of(call)->file, LIST("*sqlalchemy/pool*")) &&
            string_matches(py_code_of(call)->name, LIST("*_do_get")))
            return py_call_named(&world->live, call, "self");
    return 0;
}

/* The pool leads to all its connections, and so does any module. Slots lie in the object itself. */
static struct object_part visit(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE] UNUSED)
{
    struct search *search = context;
    struct py_heap *live = search->live;
    const struct py_type *type = py_type_of(live, object);
    if (same_string(type->name, "_ConnectionFairy") &&
        py_member(live, object, "_pool") == search->pool) {
        uint64_t record = py_member(live, object, "_connection_record");
        if (py_is(live, record, "_ConnectionRecord"))
            vector_push(&search->leases.list, (struct py_item){record, object});
        return (struct object_part){0};
    }
    if (object == search->pool || !py_contents(live, object, &search->contents))
        return (struct object_part){0};
    VECTOR_EACH (item, &search->contents.list)
        ownership_add_reference(search->ownership, item->value);
    return (struct object_part){remote_constant(&live->remote, OBJECT_FIRST),
                                type->flags & PY_TYPE_IS_CLASS ? type->size : 0};
}

static void find_borrowers(struct py_world *world, uint64_t pool, struct observation *seen)
{
    struct py_heap *live = &world->live;
    struct heap_search pages = heap_search_begin(world->process, NULL);
    struct search search = {live, pool};
    search.ownership = ownership_new(
        &(struct object_graph){live->remote.memory, &pages.pages.present, pages.deadline,
                               sizeof(uint64_t), .visit = visit, &search});
    VECTOR_EACH (thread, world->threads)
        VECTOR_EACH (call, &thread->stack.calls)
            for (size_t slot = 0; slot < py_code_of(call)->variable_count; slot++)
                ownership_add_root(search.ownership, (uint64_t)py_task_id(thread).tid,
                                   py_call_variable(live, call, slot));
    // The variables of asyncio's tasks and of greenlets are not searched.
    bool is_whole = ownership_run(search.ownership) && !world->walk->tasks->fibers.count;
    struct leases leases = {0};
    VECTOR_EACH (lease, &search.leases.list)
        leases_add(&leases, lease->key,
                   (struct task_id){(pid_t)ownership_owner(search.ownership, lease->value)});
    leases_settle(world->walk->tasks->arena, &leases, is_whole, seen);
    ownership_free(search.ownership);
    vector_free(&search.contents.list);
    vector_free(&search.leases.list);
    residency_free(&pages.pages);
}

static void observe_if_full(struct py_world *world, const uint64_t *pools, uint64_t pool)
{
    struct py_heap *live = &world->live;
    struct tasks *tasks = world->walk->tasks;
    uint64_t size, overflow;
    if (!py_integer(live, py_attribute(live, py_attribute(live, pool, "_pool"), "maxsize"),
                    &size) ||
        !py_integer(live, py_attribute(live, pool, "_overflow"), &overflow))
        return;
    const char *name = py_string(live, py_attribute(live, pool, "logging_name"));
    struct observation *seen = observe(
        tasks->arena, &tasks->observed,
        (struct observation){POOL_IS_FULL, .pool = {walk_keep(world->walk, name ?: "SQLAlchemy"),
                                                    POOL_OF_CONNECTIONS, size + overflow, true}});
    for (size_t i = 0; i < world->threads->count; i++)
        if (pools[i] == pool)
            task_ids_add(tasks->arena, &seen->waiters, py_task_id(&world->threads->items[i]));
    seen->pool.queued = seen->waiters.list.count;
    find_borrowers(world, pool, seen);
}

void py_observe_connections(struct py_world *world)
{
    size_t count = world->threads->count;
    AUTO_FREE(uint64_t) pools = xcalloc(count + 1, sizeof(*pools));
    for (size_t i = 0; i < count; i++)
        pools[i] = awaited_pool(world, &world->threads->items[i]);
    struct hash_map seen = {0};
    for (size_t i = 0; i < count; i++) {
        if (pools[i] && !hash_map_find(&seen, pools[i]))
            observe_if_full(world, pools, pools[i]);
        hash_map_put(&seen, pools[i], true);
    }
    hash_map_free(&seen);
}
