#include "runtimes/go/join.h"

/* Goes on from a thread's system stack into the goroutine that it left at sp. */
static void continue_trace(const struct go_code *code, struct saved_stack stack, uint64_t sp,
                           struct trace *trace)
{
    struct trace rest = {0};
    stack.sp = sp;
    saved_stack_unwind(code->instant, &stack, &rest);
    /* That one stands in for the switch, which the thread's own frames show. */
    size_t first = go_code_is_in(code, stack.pc, "runtime.systemstack_switch");
    for (size_t i = first; i < rest.frames.count; i++)
        vector_push(&trace->frames, rest.frames.items[i]);
    if (trace->end == END_OUTERMOST)
        trace->end = rest.end;
    trace->base = rest.base;
    vector_free(&rest.frames);
}

bool go_join_thread(const struct go_code *code, const struct go_layout *layout,
                    const struct goroutine *goroutine, struct trace *trace)
{
    if (!trace->frames.count)
        return false;
    struct trace_frame last = *vector_last(&trace->frames);
    uint64_t address = trace_frame_address(&last);
    if (go_on_stack(goroutine, last.sp)) {
        /* gogo moves to the stack first, and to the goroutine's pc last. */
        if (go_code_is_in(code, address, "gogo"))
            continue_trace(code, goroutine->stack, last.sp, trace);
        else if (trace->end == END_OUTERMOST && !go_code_is_in(code, address, "runtime.goexit"))
            trace->end = END_NO_RULE;
        return true;
    }
    struct go_function function;
    if (go_code_function_at(code, address, &function) && function.image->module != layout->module &&
        !go_is_plugin(function.image->module))
        return false; /* it has called into another runtime */
    if (go_code_is_in(code, address, "runtime.mstart"))
        return false;
    if (goroutine->stack.sp)
        continue_trace(code, goroutine->stack, goroutine->stack.sp, trace);
    else
        trace->end = END_NO_REGISTERS;
    return true;
}
