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

/* An interpreter is at another place in its own code each time, whatever the script does. */
static bool counts(const struct report_stack *stack, const struct report_frame *frame)
{
    return frame->role < FRAME_RUNTIME || !stack->has_own_frames;
}

void shared_frames_add(struct shared_frames *shared, const struct report_stack *stack)
{
    size_t common = 0;
    for (size_t i = stack->frames.count; i-- > 0;) {
        if (!counts(stack, &stack->frames.items[i]))
            continue;
        struct shared_frame frame = identify(&stack->frames.items[i]);
        if (!shared->has_begun)
            vector_push(&shared->list, frame);
        if (common == shared->list.count || frame.function != shared->list.items[common].function) {
            shared->has_varied = true;
            break;
        }
        if (frame.place != shared->list.items[common++].place) {
            shared->has_varied |= i > 0;
            break;
        }
    }
    shared->list.count = common;
    shared->has_begun = true;
}

const struct report_frame *shared_frames_deepest(const struct shared_frames *shared,
                                                 const struct report_stack *stack)
{
    size_t left = shared->list.count;
    for (size_t i = stack->frames.count; left && i-- > 0;)
        if (counts(stack, &stack->frames.items[i]) && !--left)
            return telling_frame_from(stack, &stack->frames.items[i]) ?: &stack->frames.items[i];
    return NULL;
}
