#include "runtimes/python/generators.h"

#include "base/text.h"

#define MAX_CHAIN 10000
#define UNIT 2
#define YIELD_FROM 72 /* the opcode, up to 3.10 */

enum py_generator_state py_generator_call(struct py_heap *heap, uint64_t generator,
                                          struct script_call *call)
{
    if (!string_in(py_type_of(heap, generator)->name,
                   LIST("coroutine", "generator", "async_generator")))
        return GENERATOR_IS_NONE;
    const struct remote *remote = &heap->remote;
    bool is_running, is_new = false;
    uint64_t address = py_get(heap, generator, GENERATOR_FRAME_OBJECT);
    if (py_has(heap, GENERATOR_CALL)) {
        int64_t state = remote_get_signed(remote, generator, GENERATOR_STATE);
        int64_t executing = (int64_t)remote_constant(remote, WHEN_EXECUTING);
        address = state > executing ? 0 : remote_address(remote, generator, GENERATOR_CALL);
        is_running = state == executing;
        is_new = state == (int64_t)remote_constant(remote, WHEN_CREATED);
    } else {
        is_running = !py_get(heap, address, py_has(heap, CALL_STATE) ? CALL_STATE : CALL_TOP);
    }
    if (!py_call_read(heap, address, call))
        return GENERATOR_IS_NONE;
    call->is_new |= is_new;
    return is_running     ? GENERATOR_IS_RUNNING
           : call->is_new ? GENERATOR_IS_NEW
                          : GENERATOR_IS_SUSPENDED;
}

static uint64_t awaited_value(struct py_heap *heap, const struct script_call *call)
{
    uint64_t count = py_get(heap, call->record, CALL_TOP_INDEX);
    if (py_has(heap, CALL_TOP))
        count = (py_get(heap, call->record, CALL_TOP) -
                 remote_address(&heap->remote, call->record, CALL_SLOTS)) /
                sizeof(uint64_t);
    else if (heap->build->minor == 10)
        count += py_code_of(call)->variable_count;
    // From 3.15 on, an index lies above what is awaited.
    count -= heap->build->minor >= 15;
    return count > py_code_of(call)->variable_count ? py_call_slot(heap, call, count - 1) : 0;
}

/* At a plain yield, a generator on top of the stack is only one that a `for` loop goes through. */
static bool delegates(struct py_heap *heap, uint64_t generator, const struct script_call *call)
{
    unsigned minor = heap->build->minor;
    if (py_is(heap, generator, "coroutine"))
        return true;
    if (py_has(heap, WHEN_DELEGATING))
        return remote_get_signed(&heap->remote, generator, GENERATOR_STATE) >=
               (int64_t)remote_constant(&heap->remote, WHEN_DELEGATING);
    uint8_t next[UNIT] = {0};
    memory_read(heap->remote.memory, call->instruction + UNIT, next, sizeof(next));
    // From 3.11 on RESUME follows, with an argument that says after what.
    return minor >= 11 ? next[1] >= 2 : next[0] == YIELD_FROM;
}

static uint64_t unwrapped(struct py_heap *heap, uint64_t awaited)
{
    for (int depth = 0; depth < 4; depth++) {
        if (!string_in(py_type_of(heap, awaited)->name,
                       LIST("async_generator_asend", "async_generator_athrow", "coroutine_wrapper",
                            "anext_awaitable")))
            break;
        awaited = py_get(heap, awaited, OBJECT_FIRST);
    }
    return awaited;
}

enum py_generator_state py_await_chain(struct py_heap *heap, uint64_t coroutine,
                                       struct script_stack *stack)
{
    stack->calls.count = 0;
    struct script_call call;
    enum py_generator_state first = py_generator_call(heap, coroutine, &call), state = first;
    while (state != GENERATOR_IS_NONE && stack->calls.count < MAX_CHAIN) {
        vector_push(&stack->calls, call);
        if (state != GENERATOR_IS_SUSPENDED || !delegates(heap, coroutine, &call))
            break;
        coroutine = unwrapped(heap, awaited_value(heap, &call));
        state = py_generator_call(heap, coroutine, &call);
    }
    stack->is_broken = stack->calls.count == MAX_CHAIN;
    for (size_t inner = 0, outer = stack->calls.count; inner + 1 < outer; inner++) {
        call = stack->calls.items[--outer];
        stack->calls.items[outer] = stack->calls.items[inner];
        stack->calls.items[inner] = call;
    }
    return first;
}
