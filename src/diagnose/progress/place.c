#include "diagnose/progress/place.h"

#include "base/hash_map.h"
#include "diagnose/frames.h"

/* 0 if there is none. */
static size_t own_frame_index(const struct report_process *process,
                              const struct report_stack *stack, bool inlined_too)
{
    VECTOR_EACH (frame, &stack->frames)
        if ((inlined_too || !frame->inlined) && !is_system_frame(process, frame))
            return (size_t)(frame - stack->frames.items);
    return 0;
}

static uint64_t hash_frames(uint64_t hash, const struct report_stack *stack, size_t first)
{
    for (size_t i = first; i < stack->frames.count; i++) {
        const struct report_frame *frame = &stack->frames.items[i];
        // Inlined frames come and go with the debug files.
        if (!frame->pc)
            hash = hash_string(hash_mix(hash, frame->line), frame->function);
        else if (!frame->inlined)
            hash = hash_mix(hash, frame->pc);
        if (frame->repeat_times)
            hash = hash_mix(hash, frame->repeat_times);
    }
    return hash;
}

struct place place_of(const struct report_process *process, const struct report_stack *stack)
{
    enum { NEARBY_CODE = 256 };
    if (!stack->frames.count)
        return (struct place){0};
    size_t own = own_frame_index(process, stack, false);
    const struct report_frame *frame = &stack->frames.items[own];
    uint64_t function = frame->function ? hash_string(1, frame->function)
                                        : hash_mix(1, align_down(frame->pc, NEARBY_CODE));
    return (struct place){hash_frames(1, stack, 0), hash_frames(function, stack, own + 1)};
}

const char *place_name(const struct report_process *process, const struct report_stack *stack,
                       bool inlined_too)
{
    if (!stack->frames.count)
        return NULL;
    return stack->frames.items[own_frame_index(process, stack, inlined_too)].function;
}
