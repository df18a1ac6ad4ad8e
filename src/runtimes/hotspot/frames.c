#include "runtimes/hotspot/frames.h"

uint64_t java_frame_slot(struct memory *stack, uint64_t fp, int slot)
{
    uint64_t value;
    return fp && memory_read_u64(stack, fp + (uint64_t)(slot * (int64_t)WORD), &value) ? value : 0;
}

static uint64_t stored_bytecode(const struct jvm *jvm, struct memory *stack,
                                const struct trace_frame *frame)
{
    return java_frame_slot(
        stack, frame->fp, jvm->major == 8 ? jvm->abi->bytecode_slot_in_8 : jvm->abi->bytecode_slot);
}

/* A frame that is running has its place in a register, and stores it only for a call. */
static const struct java_place *interpreted_place(struct jvm *jvm, const struct trace_frame *frame,
                                                  struct memory *stack,
                                                  const struct registers *registers)
{
    uint64_t method = java_frame_slot(stack, frame->fp, SLOT_METHOD);
    const struct java_place *place =
        registers
            ? java_interpreted_place(jvm, method, registers->value[jvm->abi->bytecode_register])
            : NULL;
    return place ? place : java_interpreted_place(jvm, method, stored_bytecode(jvm, stack, frame));
}

void java_name_frames(struct jvm *jvm, struct trace *trace, struct memory *stack,
                      const struct registers *registers, struct stack_table *table)
{
    if (!layout_has_feature(&jvm->layout, FEATURE_METHODS))
        return;
    struct trace named = {0};
    VECTOR_EACH (frame, &trace->frames) {
        bool is_interpreted = jvm_is_interpreter(jvm, frame->pc);
        const struct java_place *place = NULL;
        if (is_interpreted)
            place = interpreted_place(jvm, frame, stack,
                                      frame == trace->frames.items ? registers : NULL);
        else if (!frame->logical && !module_set_find(jvm->process->modules, frame->pc))
            place = frame->exact_pc ? java_compiled_place(jvm, frame->pc)
                                    : java_caller_place(jvm, frame->pc, stack, frame->sp);
        // Between two frames the frame pointer may be any older one's, and so may skip callers.
        bool is_between = frame->exact_pc && java_frame_slot(stack, frame->fp, SLOT_LAST_SP);
        // Compiled code records a place for each call. Without it, inlined methods are missing.
        bool is_unsure =
            is_interpreted ? !place || is_between : place && !place->is_exact && !frame->exact_pc;
        if (is_unsure && trace->end == END_OUTERMOST)
            trace->end = END_UNCERTAIN;
        if (!place || !place->count)
            vector_push(&named.frames, *frame);
        for (size_t i = 0; place && i < place->count; i++) {
            struct trace_frame java = stack_table_logical_frame(table, place->frames[i]);
            java.sp = frame->sp;
            java.fp = is_interpreted ? frame->fp : 0;
            java.guessed = frame->guessed;
            if (frame->via == VIA_INFERRED || (frame->exact_pc && !place->is_exact))
                java.via = VIA_INFERRED;
            vector_push(&named.frames, java);
        }
    }
    vector_free(&trace->frames);
    trace->frames = named.frames;
}

const char *java_frame_function(const struct stack_table *table, const struct trace_frame *frame)
{
    return frame->logical ? table->logical_frames.items[frame->logical - 1].name.function : NULL;
}
