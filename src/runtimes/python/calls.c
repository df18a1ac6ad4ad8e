#include "runtimes/python/calls.h"

#include "base/text.h"
#include "runtimes/python/library.h"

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

bool py_call_read(struct py_heap *heap, uint64_t address, struct py_call *call)
{
    unsigned minor = heap->build->minor;
    struct py_code *code = py_code_at(heap, untagged(py_get(heap, address, CALL_CODE)));
    uint64_t position;
    if (!code || !remote_read(&heap->remote, address, CALL_POSITION, &position) ||
        (minor <= 10 && !py_is(heap, address, "frame")))
        return false;
    uint64_t bytecode = bytecode_of(heap, address, code->address);
    int64_t offset = minor == 9    ? (int32_t)position
                     : minor == 10 ? (int64_t)(int32_t)position * UNIT
                                   : (int64_t)(position - bytecode);
    *call = (struct py_call){address, code, offset < 0 ? 0 : (uint64_t)offset,
                             bytecode + (uint64_t)offset,
                             .has_started = offset >= (int64_t)code->first_traceable};
    return offset >= -UNIT && offset < (int64_t)code->size;
}

uint64_t py_call_slot(struct py_heap *heap, const struct py_call *call, size_t slot)
{
    return slot < call->code->slot_count
               ? untagged(py_get(heap, call->address + slot * sizeof(uint64_t), CALL_SLOTS))
               : 0;
}

uint64_t py_call_variable(struct py_heap *heap, const struct py_call *call, size_t slot)
{
    uint64_t value = slot < call->code->variable_count ? py_call_slot(heap, call, slot) : 0;
    return py_is(heap, value, "cell") ? py_get(heap, value, OBJECT_FIRST) : value;
}

uint64_t py_call_named(struct py_heap *heap, const struct py_call *call, const char *variable)
{
    // Up to 3.10 an argument that moves to a cell leaves an empty slot of the same name.
    uint64_t value = 0;
    for (size_t slot = 0; !value && slot < call->code->variable_count; slot++)
        if (same_string(py_code_variable(heap, call->code, slot), variable))
            value = py_call_variable(heap, call, slot);
    return value;
}

bool py_call_is(const struct py_call *call, const char *library_file, const char *function)
{
    return call->code->library_file && !fnmatch(function, call->code->name, 0) &&
           !fnmatch(library_file, call->code->library_file, 0);
}

/*
 * One native call of the interpreter runs several Python calls. In 3.11 it has a `c_frame` and the
 * oldest of them is flagged. Later they end in a dummy call, which lies on the native stack.
 */
static void read_chain(struct py_heap *heap, uint64_t at, uint64_t c_frame, struct py_stack *stack)
{
    stack->calls.count = 0;
    stack->is_broken = true;
    size_t anchored = 0;
    uint64_t landmark = 0; // Brent's way to find a loop.
    for (size_t steps = 1; at; steps++) {
        uint64_t owner = py_get(heap, at, CALL_OWNER), previous;
        struct py_call call;
        if (at == landmark || steps > MAX_CALLS ||
            !remote_read(&heap->remote, at, CALL_PREVIOUS, &previous))
            return;
        landmark = steps & (steps - 1) ? landmark : at;
        if (owner < OWNED_BY_C_STACK) {
            if (!py_call_read(heap, at, &call))
                return;
            if (call.has_started || owner == OWNED_BY_GENERATOR || !py_has(heap, CALL_OWNER))
                vector_push(&stack->calls, call);
        }
        if (owner >= OWNED_BY_C_STACK || py_get(heap, at, CALL_IS_ENTRY)) {
            for (; anchored < stack->calls.count; anchored++)
                stack->calls.items[anchored].anchor = owner >= OWNED_BY_C_STACK ? at : c_frame;
            c_frame = py_get(heap, c_frame, C_FRAME_PREVIOUS);
            if (c_frame && py_get(heap, c_frame, C_FRAME_CURRENT) != previous)
                return;
        }
        at = previous;
    }
    stack->is_broken = false;
}

void py_stack_from_call(struct py_heap *heap, uint64_t innermost, struct py_stack *stack)
{
    read_chain(heap, innermost, 0, stack);
}

void py_stack_of_thread(struct py_heap *heap, uint64_t state, bool was_running,
                        struct py_stack *stack)
{
    if (!py_has(heap, STATE_C_FRAME)) {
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

uint64_t py_call_fingerprint(const struct py_call *call)
{
    return hash_mix(hash_mix(call->code->identity, call->address), call->offset);
}

uint64_t py_stack_fingerprint(const struct py_stack *stack)
{
    uint64_t hash = stack->is_broken;
    VECTOR_EACH (call, &stack->calls)
        hash = hash_mix(hash, py_call_fingerprint(call));
    return hash;
}

struct script_frame *py_stack_frames(const struct py_stack *stack, unsigned minor)
{
    struct script_frame *frames = xcalloc(stack->calls.count + 1, sizeof(*frames)), *next = frames;
    VECTOR_EACH (call, &stack->calls) {
        const struct py_code *code = call->code;
        unsigned line =
            call->has_started ? py_code_line(code, minor, call->offset) : code->first_line;
        *next++ = (struct script_frame){
            {.name = {.function = code->name, .file = code->file, .line = line},
             .origin = PY_LABEL},
            call->anchor};
    }
    return frames;
}
