#include "report/shared_frames.h"

#include "report/frame_roles.h"

/* Without a name, code this close together is taken for one function. */
#define NEARBY_CODE 256

static struct shared_frame identify(const struct report_frame *frame)
{
    uint64_t function = frame->function ? hash_string(1, frame->function)
                                        : hash_mix(1, align_down(frame->pc, NEARBY_CODE));
    return (struct shared_frame){function, frame->line ? frame->line : frame->pc};
}

void shared_frames_add(struct shared_frames *shared, const struct report_stack *stack)
{
    size_t count = stack->frames.count, common = 0;
    for (size_t i = count; !shared->has_begun && i-- > 0;)
        vector_push(&shared->list, identify(&stack->frames.items[i]));
    shared->has_begun = true;
    while (common < MIN(count, shared->list.count)) {
        struct shared_frame frame = identify(&stack->frames.items[count - 1 - common]);
        if (frame.function != shared->list.items[common].function)
            break;
        if (frame.place != shared->list.items[common++].place)
            break;
    }
    shared->list.count = common;
}

const struct report_frame *shared_frames_deepest(const struct shared_frames *shared,
                                                 const struct report_stack *stack)
{
    if (!shared->list.count || shared->list.count > stack->frames.count)
        return NULL;
    const struct report_frame *deepest =
        &stack->frames.items[stack->frames.count - shared->list.count];
    const struct report_frame *own = first_own_frame(stack, deepest);
    return own ? own : deepest;
}
