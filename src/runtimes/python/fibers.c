#include "runtimes/python/fibers.h"

#include "base/clock.h"
#include "remote/page_cache.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/qualified_names.h"

#define FIBERS_BETWEEN_CLOCK_READS 256

/* A running fiber's place changes all the time, and is its thread's to show. */
static uint64_t fingerprint_of(const struct py_fiber *fiber)
{
    uint64_t hash = hash_mix(hash_mix(fiber->state, fiber->awaited), fiber->awaits_task);
    hash = hash_string(hash, fiber->name);
    if (fiber->state == FIBER_RUNNING)
        return hash;
    VECTOR_EACH (manager, &fiber->managers.list)
        hash = hash_mix(hash, manager->value);
    return hash_mix(hash, py_stack_fingerprint(&fiber->stack));
}

/* Most stacks are short, and there may be millions, so they are kept without room to grow. */
static void keep(struct py_heap *heap, struct py_fiber *fiber, const struct py_fiber *reading)
{
    *fiber = *reading;
    fiber->stack.calls.items = arena_copy(&heap->arena, reading->stack.calls.items,
                                          reading->stack.calls.count * sizeof(struct py_call));
    fiber->managers.list.items = arena_copy(&heap->arena, reading->managers.list.items,
                                            reading->managers.list.count * sizeof(struct py_item));
}

static void read_round(struct py_world *world, py_fiber_reader *read, void *argument,
                       struct py_fibers *fibers, size_t round)
{
    struct target *target = world->process->target;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &target->memory);
    struct py_heap *heap = &fibers->heaps[round];
    *heap = py_heap_of(world->live.build, &cache.memory);
    struct py_fiber reading = {0};
    vector_reserve(&reading.stack.calls, 1);
    vector_reserve(&reading.managers.list, 1);
    size_t count = 0;
    VECTOR_EACH (fiber, &fibers->list) {
        if (fiber->is_settled)
            continue;
        if (++count % FIBERS_BETWEEN_CLOCK_READS == 0 && deadline_passed(world->process->deadline))
            break;
        reading = (struct py_fiber){fiber->address, FIBER_DONE, .stack.calls = reading.stack.calls,
                                    .managers = reading.managers, .is_settled = target->core};
        reading.stack.calls.count = reading.managers.list.count = 0;
        read(argument, heap, &reading);
        reading.fingerprint = fingerprint_of(&reading);
        if (round && reading.fingerprint == fiber->fingerprint)
            fiber->is_settled = true;
        else
            keep(heap, fiber, &reading);
    }
    heap->remote.memory = NULL;
    vector_free(&reading.stack.calls);
    vector_free(&reading.managers.list);
}

void py_fibers_read(struct py_world *world, struct py_items *addresses, py_fiber_reader *read,
                    void *argument, struct py_fibers *fibers)
{
    py_items_sort(addresses);
    VECTOR_EACH (item, &addresses->list)
        if (item == addresses->list.items || item->value != item[-1].value)
            vector_push(&fibers->list, (struct py_fiber){item->value, FIBER_STATE_UNKNOWN});
    for (size_t round = 0; round < PY_FIBER_ROUNDS; round++)
        read_round(world, read, argument, fibers, round);
    VECTOR_EACH (fiber, &fibers->list) {
        if (!fiber->is_settled && fiber->state != FIBER_DONE)
            *fiber = (struct py_fiber){fiber->address, FIBER_STATE_UNKNOWN, fiber->name};
        if (fiber->stack.is_broken)
            py_warn_damage(world, "fibers");
        py_qualify_names(&world->live, &fiber->stack);
    }
}

struct py_fiber *py_fibers_find(const struct py_fibers *fibers, uint64_t address)
{
    size_t after = vector_upper_bound(&fibers->list, address);
    struct py_fiber *fiber = after ? &fibers->list.items[after - 1] : NULL;
    return fiber && fiber->address == address && fiber->state != FIBER_DONE ? fiber : NULL;
}

bool py_fiber_add(struct py_world *world, const struct py_fiber *fiber,
                  const struct py_thread *thread, struct found_task *found)
{
    AUTO_FREE struct script_frame *frames =
        py_stack_frames(&fiber->stack, world->live.build->minor);
    for (size_t i = 0; i < fiber->stack.calls.count; i++)
        frames[i].anchor = 0;
    found->key = fiber->address;
    found->id_style = ID_ADDRESS;
    found->is_checked = true;
    found->task.name = walk_keep(world->walk, fiber->name);
    found->task.state = fiber->state;
    found->task.certain = fiber->is_settled;
    found->task.why = fiber->is_settled ? NULL : "it kept running while it was read";
    found->is_current = thread;
    found->thread.inner_tid = thread ? thread->thread->inner_tid : 0;
    found->frames = frames;
    found->frame_count = fiber->stack.is_broken ? 0 : fiber->stack.calls.count;
    bool goes_on = walk_add(world->walk, found);
    found->frames = NULL;
    return goes_on;
}

void py_fibers_free(struct py_fibers *fibers)
{
    for (size_t round = 0; round < PY_FIBER_ROUNDS; round++)
        py_heap_free(&fibers->heaps[round]);
    vector_free(&fibers->list);
}
