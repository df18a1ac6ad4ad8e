#include "runtimes/python/anchors.h"

struct places {
    VECTOR(uint64_t) list; /* innermost first */
};

static uint64_t frame_size(const struct trace_frame *frame)
{
    return frame[1].sp - frame->sp;
}

/* The compiler moves the loop's cold parts out of its symbol. They have the same size of frame. */
static void find_loops(const struct py_build *build, const struct trace *trace, uint64_t *size,
                       struct places *loops)
{
    uint64_t cold_size = *size;
    loops->list.count = 0;
    for (size_t i = 0; i + 1 < trace->frames.count; i++) {
        const struct trace_frame *frame = &trace->frames.items[i];
        uint64_t pc = trace_frame_address(frame);
        bool is_hot = pc - build->eval.address < build->eval.size;
        *size = is_hot ? frame_size(frame) : *size;
        if (is_hot ||
            (cold_size && frame_size(frame) == cold_size && module_holds(build->module, pc)))
            vector_push(&loops->list, frame->sp);
    }
}

/* Up to 3.10 nothing links the two kinds of frame, but each call has a native loop of its own. */
static void pair_in_order(const struct py_build *build, const struct trace *trace,
                          struct py_stack *stack)
{
    AUTO_FREE struct places loops = {0};
    uint64_t size = 0;
    size_t count = stack->calls.count;
    find_loops(build, trace, &size, &loops);
    if (loops.list.count < count)
        find_loops(build, trace, &size, &loops);
    bool is_whole = trace->end == END_OUTERMOST;
    // The innermost loop may be just starting or ending.
    size_t skipped = is_whole && loops.list.count == count + 1;
    bool is_paired = is_whole ? loops.list.count == count + skipped : loops.list.count <= count;
    for (size_t i = 0; i < count; i++) {
        size_t loop = is_paired ? i + skipped : 0;
        stack->calls.items[i].anchor = loop < loops.list.count ? loops.list.items[loop] : 0;
    }
}

static bool is_in_trace(const struct trace *trace, size_t *from, uint64_t anchor)
{
    for (size_t i = *from; i + 1 < trace->frames.count; i++)
        if (anchor - trace->frames.items[i].sp < frame_size(&trace->frames.items[i]) &&
            trace->frames.items[i].sp < trace->frames.items[i + 1].sp) {
            *from = i;
            return true;
        }
    return false;
}

void py_anchor_calls(const struct py_build *build, const struct trace *trace,
                     struct py_stack *stack)
{
    if (build->minor <= 10)
        pair_in_order(build, trace, stack);
    size_t from = 0;
    bool is_lost = false;
    VECTOR_EACH (call, &stack->calls) {
        is_lost = is_lost || !is_in_trace(trace, &from, call->anchor);
        call->anchor = is_lost ? 0 : call->anchor;
    }
}
