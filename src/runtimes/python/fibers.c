#include "runtimes/python/fibers.h"

#include "remote/page_cache.h"
#include "remote/settled.h"
#include "runtimes/python/qualified_names.h"

/* A running fiber's place changes all the time, and is its thread's to show. */
static uint64_t fingerprint_of(const struct py_fiber *fiber)
{
    uint64_t hash = hash_mix(hash_mix(fiber->state, fiber->awaited), fiber->awaits_task);
    hash = hash_string(hash, fiber->name);
    if (fiber->state == FIBER_RUNNING)
        return hash;
    VECTOR_EACH (manager, &fiber->managers.list)
        hash = hash_mix(hash, manager->value);
    return hash_mix(hash, script_stack_fingerprint(&fiber->stack));
}

/* Most stacks are short, and there may be millions, so they are kept without room to grow. */
static void keep(struct py_heap *heap, struct py_fiber *fiber, const struct py_fiber *reading)
{
    *fiber = *reading;
    fiber->stack.calls.items = arena_copy(&heap->arena, reading->stack.calls.items,
                                          reading->stack.calls.count * sizeof(struct script_call));
    fiber->managers.list.items = arena_copy(&heap->arena, reading->managers.list.items,
                                            reading->managers.list.count * sizeof(struct py_item));
}

struct reading {
    struct py_fibers *fibers;
    py_fiber_reader *read;
    void *argument;
    bool is_still; /* nothing can change, as in a core */
    struct py_fiber fiber;
};

static uint64_t read_fiber(void *context, size_t item)
{
    struct reading *reading = context;
    struct py_fiber *kept = &reading->fibers->list.items[item], *fiber = &reading->fiber;
    *fiber = (struct py_fiber){kept->address, FIBER_DONE, .stack.calls = fiber->stack.calls,
                               .managers = fiber->managers};
    fiber->stack.calls.count = fiber->managers.list.count = 0;
    reading->read(reading->argument, &reading->fibers->heap, fiber);
    fiber->fingerprint = reading_of(fingerprint_of(fiber));
    if (fiber->fingerprint != kept->fingerprint)
        keep(&reading->fibers->heap, kept, fiber);
    return reading->is_still ? READING_FINAL : fiber->fingerprint;
}

static bool settle(void *context, size_t item, bool is_settled)
{
    ((struct reading *)context)->fibers->list.items[item].is_settled = is_settled;
    return true;
}

/* A code object may have been freed, and another put in its place. */
static void forget(void *context)
{
    py_heap_forget(&((struct reading *)context)->fibers->heap);
}

void py_fibers_read(struct py_world *world, struct py_items *addresses, py_fiber_reader *read,
                    void *argument, struct py_fibers *fibers)
{
    vector_sort_by(&addresses->list, .value);
    VECTOR_EACH (item, &addresses->list)
        if (item == addresses->list.items || item->value != item[-1].value)
            vector_push(&fibers->list, (struct py_fiber){item->value, FIBER_STATE_UNKNOWN});
    struct target *target = world->process->target;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &target->memory);
    fibers->heap = py_heap_of(world->live.build, &cache.memory);
    struct reading reading = {fibers, read, argument, target->core};
    vector_reserve(&reading.fiber.stack.calls, 1);
    vector_reserve(&reading.fiber.managers.list, 1);
    read_settled((struct settling){read_fiber, &reading, fibers->list.count, &cache, settle, forget,
                                   world->process->deadline});
    vector_free(&reading.fiber.stack.calls);
    vector_free(&reading.fiber.managers.list);
    VECTOR_EACH (fiber, &fibers->list) {
        if (!fiber->is_settled && fiber->state != FIBER_DONE)
            *fiber = (struct py_fiber){fiber->address, FIBER_STATE_UNKNOWN, fiber->name};
        if (fiber->stack.is_broken)
            py_warn_damage(world, "fibers");
        py_name_calls(&world->live, &fiber->stack);
    }
}

struct py_fiber *py_fibers_find(const struct py_fibers *fibers, uint64_t address)
{
    struct py_fiber *fiber = vector_find(&fibers->list, .address, address);
    return fiber && fiber->state != FIBER_DONE ? fiber : NULL;
}

bool py_fiber_add(struct py_world *world, const struct py_fiber *fiber,
                  const struct py_thread *thread, struct found_task *found)
{
    found->key = fiber->address;
    found->id_style = ID_ADDRESS;
    found->is_checked = true;
    found->task.name = walk_keep(world->walk, fiber->name);
    found->task.state = fiber->state;
    found->task.certain = fiber->is_settled;
    found->task.why = fiber->is_settled ? NULL : "it kept running while it was read";
    found->is_current = thread;
    found->thread.inner_tid = thread ? thread->record.thread->inner_tid : 0;
    return script_stack_add(fiber->stack.is_broken ? &(struct script_stack){0} : &fiber->stack,
                            &world->loop, world->walk, found);
}

void py_fibers_free(struct py_fibers *fibers)
{
    py_heap_free(&fibers->heap);
    vector_free(&fibers->list);
}
