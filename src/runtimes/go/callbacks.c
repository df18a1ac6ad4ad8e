#include "runtimes/go/callbacks.h"

static bool is_within(struct address_range stack, const struct trace_frame *frame)
{
    return frame->sp >= stack.start && frame->sp < stack.end;
}

/* cgocallback has a frame on each stack. That on the thread's says where the one before is. */
void go_add_callers_in_c(const struct go_code *code, struct address_range stack, uint64_t system_sp,
                         struct trace *trace)
{
    struct trace whole = {0}, in_c = {0};
    bool follows_c = false;
    VECTOR_EACH (frame, &trace->frames) {
        // That one stands in for the frames that have just been added.
        if (!follows_c || !go_code_is_in(code, frame->pc, "runtime.systemstack_switch"))
            vector_push(&whole.frames, *frame);
        follows_c = false;
        if (!is_within(stack, frame) || frame->exact_pc || frame == trace->frames.items ||
            !go_code_is_in(code, trace_frame_address(frame), "runtime.cgocallback") ||
            !go_code_is_in(code, trace_frame_address(frame - 1), "runtime.cgocallbackg"))
            continue;
        saved_stack_unwind(code->instant, &(struct saved_stack){frame->pc, system_sp}, &in_c);
        follows_c = true;
        size_t count = 1;
        for (; count < in_c.frames.count && !is_within(stack, &in_c.frames.items[count]); count++)
            vector_push(&whole.frames, in_c.frames.items[count]);
        if (count == in_c.frames.count && in_c.end != END_OUTERMOST && trace->end == END_OUTERMOST)
            trace->end = END_UNCERTAIN;
        if (!memory_read_u64(&code->instant->snapshot->bytes.memory,
                             system_sp + code->abi->earlier_callback_at, &system_sp))
            system_sp = 0;
    }
    vector_free(&in_c.frames);
    vector_free(&trace->frames);
    trace->frames = whole.frames;
}
