#include "runtimes/python/anchors.h"
#include "tasks/interpreter_runs.h"

/* Up to 3.10 nothing links the two kinds of frame, but each call has a native loop of its own. */
static void pair_in_order(const struct py_build *build, const struct trace *trace,
                          struct py_stack *stack)
{
    AUTO_FREE uint64_t *anchors = anchors_of_runs(
        &(struct interpreter_loop){build->module, build->eval}, trace, stack->calls.count);
    for (size_t i = 0; i < stack->calls.count; i++)
        stack->calls.items[i].anchor = anchors[i];
}

static bool is_in_trace(const struct trace *trace, size_t *from, uint64_t anchor)
{
    for (size_t i = *from; i + 1 < trace->frames.count; i++)
        if (trace->frames.items[i].sp <= anchor && anchor < trace->frames.items[i + 1].sp) {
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
