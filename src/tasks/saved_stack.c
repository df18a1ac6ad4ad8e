#include "tasks/saved_stack.h"

#include "target/elf_image.h"

#include <string.h>

/* How much a runtime keeps for itself at the top of a stack, above the first frame. */
#define CONTROL_BLOCK_ROOM 2048
/* A frame that starts this close to the top leaves no room for a caller worth showing. */
#define TRAMPOLINE_ROOM 64

static size_t read_view(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    const struct stack_view *view = CONTAINER_OF(self, struct stack_view, memory);
    if (view->rest && address >= view->bytes.start + view->bytes.size)
        return view->rest->read(view->rest, address, buffer, size);
    struct span part = span_slice(view->bytes, address - view->bytes.start, size);
    if (part.size)
        memcpy(buffer, part.bytes, part.size);
    return part.size;
}

struct stack_view saved_stack_view(const struct saved_stack *stack, struct memory *snapshot)
{
    return (struct stack_view){
        {read_view}, stack->bytes, !stack->bytes.size || stack->goes_on_in_place ? snapshot : NULL};
}

/* Whether a switch routine, rather than a call, left this frame's return address. */
static bool is_planted(struct unwinder *unwinder, const struct trace_frame *frame)
{
    return !frame->exact_pc && !frame->signal_frame &&
           unwinder_call_before(unwinder, frame->pc).kind == CALL_NONE;
}

void end_at_stack_top(struct unwinder *unwinder, struct trace *trace, uint64_t top)
{
    for (size_t i = 1; i < trace->frames.count; i++) {
        const struct trace_frame *frame = &trace->frames.items[i];
        // A switch routine without a frame is resumed at a label, which follows no call either.
        bool is_frameless = i + 1 < trace->frames.count && frame[1].sp == frame->sp;
        if (top - frame->sp > CONTROL_BLOCK_ROOM || is_frameless)
            continue;
        bool planted = is_planted(unwinder, frame);
        if (planted || top - frame->sp <= TRAMPOLINE_ROOM) {
            bool has_caller = i + 1 < trace->frames.count && frame[1].sp <= top && frame[1].by_rule;
            if (!planted && has_caller)
                continue;
            trace->base = frame->sp;
            trace->frames.count = i + !planted;
            trace->end = END_OUTERMOST;
            return;
        }
    }
}

void saved_stack_unwind(const struct instant *instant, const struct saved_stack *stack,
                        struct trace *trace)
{
    struct snapshot *snapshot = instant->snapshot;
    struct stack_view view = saved_stack_view(stack, &snapshot->bytes.memory);
    const struct span *window =
        stack->bytes.size ? &stack->bytes : copied_bytes_find(&snapshot->bytes, stack->sp);
    struct unwind_request request = {
        .start = {.exact_pc = stack->exact_pc, .via = VIA_RUNTIME},
        .stack = &view.memory,
        .window = window ? *window : (struct span){0},
    };
    struct registers *registers = &request.start.registers;
    if (stack->registers)
        *registers = *stack->registers;
    registers->pc = stack->pc;
    register_set(registers, snapshot->arch->sp, stack->sp);
    if (stack->fp)
        register_set(registers, snapshot->arch->fp, stack->fp);
    if (stack->link)
        register_set(registers, snapshot->arch->return_address_column, stack->link);
    unwind(instant->unwinder, &request, trace);
    if (stack->root == ROOT_TOP)
        end_at_stack_top(instant->unwinder, trace, stack->extent.end);
    else if (stack->root == ROOT_RULE && trace->zero_return)
        trace->end = END_NO_RULE;
}
