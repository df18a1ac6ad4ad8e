#include "tasks/splice.h"

size_t trace_frame_holding(const struct trace *trace, size_t at, uint64_t address)
{
    for (; address && at + 1 < trace->frames.count; at++)
        if (trace->frames.items[at].sp <= address && address < trace->frames.items[at + 1].sp)
            return at;
    return trace->frames.count;
}

void splice_frames(struct trace *trace, struct stack_table *table,
                   const struct script_frame *frames, size_t count)
{
    if (!count)
        return;
    struct trace merged = *trace;
    merged.frames.items = NULL;
    vector_free(&merged.frames);
    size_t taken = 0, total = trace->frames.count, place = 0;
    for (const struct script_frame *script = frames; script < frames + count; script++) {
        if (script == frames || script->anchor != script[-1].anchor)
            place = trace_frame_holding(trace, taken, script->anchor);
        if (place == total && script->anchor && trace->end == END_OUTERMOST)
            continue;
        while (taken < place)
            vector_push(&merged.frames, trace->frames.items[taken++]);
        struct trace_frame frame = stack_table_logical_frame(table, script->frame);
        frame.sp = place < total ? trace->frames.items[place].sp : trace->base;
        frame.via = script->is_inferred ? VIA_INFERRED : frame.via;
        vector_push(&merged.frames, frame);
    }
    while (taken < total)
        vector_push(&merged.frames, trace->frames.items[taken++]);
    vector_free(&trace->frames);
    *trace = merged;
}
