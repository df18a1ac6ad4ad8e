#include "runtimes/python/calls.h"

#include "base/text.h"

#include <fnmatch.h>

#define MAX_CALLS 1000000
#define UNIT 2
#define OWNED_BY_GENERATOR 1
#define OWNED_BY_C_STACK 3 /* or more */
#define TAG_BITS UINT64_C(3)
#define TAGGED_INTEGER 3

static uint64_t untagged(uint64_t reference)
{
    return (reference & TAG_BITS) == TAGGED_INTEGER ? 0 : reference & ~TAG_BITS;
}

/* Without the GIL, each thread runs a copy of the bytecode. */
static uint64_t bytecode_of(struct py_heap *heap, uint64_t call, uint64_t code)
{
    if (py_has(heap, CODE_BYTES_OBJECT))
        return remote_address(&heap->remote, py_get(heap, code, CODE_BYTES_OBJECT), BYTES_DATA);
    uint64_t copy = py_get(heap, call, CALL_COPY_INDEX);
    return copy ? remote_word(&heap->remote,
                              py_get(heap, code, CODE_COPIES) + (copy + 1) * sizeof(uint64_t))
                : remote_address(&heap->remote, code, CODE_BYTECODE);
}

bool py_call_read(struct py_heap *heap, uint64_t address, struct script_call *call)
{
    unsigned minor = heap->build->minor;
    struct py_code *code = py_code_at(heap, untagged(py_get(heap, address, CALL_CODE)));
    uint64_t position;
    if (!code || !remote_read(&heap->remote, address, CALL_POSITION, &position) ||
        (minor <= 10 && !py_is(heap, address, "frame")))
        return false;
    uint64_t bytecode = bytecode_of(heap, address, code->address);
    int64_t offset = minor <= 9    ? (int32_t)position
                     : minor == 10 ? (int64_t)(int32_t)position * UNIT
                                   : (int64_t)(position - bytecode);
    // Up to 3.10 nothing links the two kinds of frame, but each call has a native loop of its own.
    *call = (struct script_call){address,
                                 code->address,
                                 bytecode + (uint64_t)offset,
                                 .stamp = code->identity,
                                 .opens_run = minor <= 10,
                                 .is_new = offset < (int64_t)code->first_traceable,
                                 .offset = (uint32_t)MAX(offset, 0),
                                 .parsed = code};
    return offset >= -UNIT && offset < (int64_t)code->size;
}

uint64_t py_call_slot(struct py_heap *heap, const struct script_call *call, size_t slot)
{
    return slot < py_code_of(call)->slot_count
               ? untagged(py_get(heap, call->record + slot * sizeof(uint64_t), CALL_SLOTS))
               : 0;
}

uint64_t py_call_variable(struct py_heap *heap, const struct script_call *call, size_t slot)
{
    uint64_t value = slot < py_code_of(call)->variable_count ? py_call_slot(heap, call, slot) : 0;
    return py_is(heap, value, "cell") ? py_get(heap, value, OBJECT_FIRST) : value;
}

uint64_t py_call_named(struct py_heap *heap, const struct script_call *call, const char *variable)
{
    // Up to 3.10 an argument that moves to a cell leaves an empty slot of the same name.
    uint64_t value = 0;
    for (size_t slot = 0; !value && slot < py_code_of(call)->variable_count; slot++)
        if (same_string(py_code_variable(heap, py_code_of(call), slot), variable))
            value = py_call_variable(heap, call, slot);
    return value;
}

bool py_call_is(const struct script_call *call, const char *library_file, const char *function)
{
    return py_code_of(call)->library_file && !fnmatch(function, py_code_of(call)->name, 0) &&
           !fnmatch(library_file, py_code_of(call)->library_file, 0);
}

const struct script_call *py_find_call(const struct script_stack *stack, const char *library_file,
                                       const char *function)
{
    VECTOR_EACH (call, &stack->calls)
        if (py_call_is(call, library_file, function))
            return call;
    return NULL;
}

bool py_call_owns_slot(struct py_heap *heap, const struct script_call *call, size_t slot)
{
    return py_get(heap, call->record + slot * sizeof(uint64_t), CALL_SLOTS) ==
           py_call_slot(heap, call, slot);
}

/*
 * One native call of the interpreter runs several Python calls. In 3.11 it has a `c_frame` and the
 * oldest of them is flagged. Later they end in a dummy call, which lies on the native stack.
 */
static void read_chain(struct py_heap *heap, uint64_t at, uint64_t c_frame,
                       struct script_stack *stack)
{
    stack->calls.count = 0;
    stack->is_broken = true;
    size_t anchored = 0;
    uint64_t landmark = 0; // Brent's way to find a loop.
    for (size_t steps = 1; at; steps++) {
        uint64_t owner = py_get(heap, at, CALL_OWNER), previous;
        struct script_call call;
        if (at == landmark || steps > MAX_CALLS ||
            !remote_read(&heap->remote, at, CALL_PREVIOUS, &previous))
            return;
        landmark = steps & (steps - 1) ? landmark : at;
        if (owner < OWNED_BY_C_STACK) {
            if (!py_call_read(heap, at, &call))
                return;
            if (!call.is_new || owner == OWNED_BY_GENERATOR || !py_has(heap, CALL_OWNER))
                vector_push(&stack->calls, call);
        }
        if (owner >= OWNED_BY_C_STACK || py_get(heap, at, CALL_IS_ENTRY)) {
            for (; anchored < stack->calls.count; anchored++)
                stack->calls.items[anchored].shown.anchor =
                    owner >= OWNED_BY_C_STACK ? at : c_frame;
            c_frame = py_get(heap, c_frame, C_FRAME_PREVIOUS);
            if (c_frame && py_get(heap, c_frame, C_FRAME_CURRENT) != previous)
                return;
        }
        at = previous;
    }
    stack->is_broken = false;
}

void py_stack_from_call(struct py_heap *heap, uint64_t innermost, struct script_stack *stack)
{
    read_chain(heap, innermost, 0, stack);
}

void py_stack_of_thread(struct py_heap *heap, uint64_t state, bool was_running,
                        struct script_stack *stack)
{
    if (py_has(heap, STATE_FRAME)) {
        read_chain(heap, py_get(heap, state, STATE_FRAME), 0, stack);
        return;
    }
    uint64_t c_frame = py_get(heap, state, STATE_C_FRAME);
    read_chain(heap, py_get(heap, c_frame, C_FRAME_CURRENT), c_frame, stack);
    // A new c_frame is linked in before it is filled.
    uint64_t outer = py_get(heap, c_frame, C_FRAME_PREVIOUS);
    if (was_running && outer && (stack->is_broken || !stack->calls.count))
        read_chain(heap, py_get(heap, outer, C_FRAME_CURRENT), outer, stack);
}
