#include "report/fold.h"

#include "base/hash_map.h"

#define MAX_REPEAT_FRAMES 512
/* A repeat takes a line to explain, so it has to save more than that. */
#define MIN_FRAMES_SAVED 3
/* How many later occurrences of a frame are tried as the start of its second round. */
#define MAX_PERIODS_TRIED 32

struct repeat {
    size_t frames;
    size_t times;
};

static size_t frames_saved(struct repeat repeat)
{
    return repeat.frames * (repeat.times - 1);
}

/* For each frame, the index of the next that may equal it, or else the count. */
static size_t *link_alike_frames(const struct report_stack *stack)
{
    size_t count = stack->frames.count;
    size_t *next = xreallocarray(NULL, count, sizeof(*next));
    struct hash_map nearest = {0};
    for (size_t i = count; i-- > 0;) {
        const struct report_frame *frame = &stack->frames.items[i];
        uint64_t key = hash_mix(frame->pc, (uint64_t)frame->line << 1 | frame->inlined);
        if (!frame->pc)
            key = hash_string(key, frame->function);
        const uint64_t *found = hash_map_find(&nearest, key);
        next[i] = found ? *found : count;
        hash_map_put(&nearest, key, i);
    }
    hash_map_free(&nearest);
    return next;
}

static size_t count_rounds(const struct report_stack *stack, size_t start, size_t period)
{
    const struct report_frame *frames = stack->frames.items;
    size_t end = start + period;
    while (end < stack->frames.count && report_frames_equal(&frames[end], &frames[end - period]))
        end++;
    return (end - start) / period;
}

/* The repeat that saves most: a a b a a b is two rounds of three frames, not two of one. */
static struct repeat best_repeat(const struct report_stack *stack, const size_t *next, size_t start)
{
    struct repeat best = {.frames = 1, .times = 1};
    size_t longest = MIN(MAX_REPEAT_FRAMES, (stack->frames.count - start) / 2);
    size_t again = next[start];
    for (int tried = 0; tried < MAX_PERIODS_TRIED && again - start <= longest; tried++) {
        size_t period = again - start;
        again = next[again];
        /* Several rounds of the best, taken as one, end where it does. */
        if (period % best.frames == 0 && period <= frames_saved(best))
            continue;
        struct repeat repeat = {period, count_rounds(stack, start, period)};
        if (frames_saved(repeat) > frames_saved(best))
            best = repeat;
    }
    return best;
}

void stack_fold(struct report_stack *stack)
{
    if (stack->frames.count <= MIN_FRAMES_SAVED)
        return;
    AUTO_FREE(size_t) next = link_alike_frames(stack);
    struct report_frame *frames = stack->frames.items;
    size_t kept = 0;
    for (size_t at = 0; at < stack->frames.count;) {
        struct repeat repeat = best_repeat(stack, next, at);
        if (frames_saved(repeat) < MIN_FRAMES_SAVED) {
            frames[kept++] = frames[at++];
            continue;
        }
        memmove(&frames[kept], &frames[at], repeat.frames * sizeof(*frames));
        frames[kept].repeat_frames = repeat.frames;
        frames[kept].repeat_times = repeat.times;
        kept += repeat.frames;
        at += repeat.frames * repeat.times;
    }
    stack->frames.count = kept;
}

/* The frames in the second and later rounds of the repeat that starts at this frame. */
static uint64_t later_rounds(const struct report_frame *frame)
{
    return frame->repeat_frames ? (uint64_t)frame->repeat_frames * (frame->repeat_times - 1) : 0;
}

uint64_t stack_depth(const struct report_stack *stack)
{
    uint64_t depth = 0;
    VECTOR_EACH (frame, &stack->frames)
        depth += 1 + later_rounds(frame) + frame->omitted;
    return depth;
}

void stack_trim(struct report_stack *stack, size_t max_frames)
{
    size_t count = stack->frames.count;
    if (!max_frames || count <= max_frames)
        return;
    struct report_frame *frames = stack->frames.items;
    uint64_t depth = stack_depth(stack);
    size_t outer = max_frames / 2, inner = max_frames - outer;
    /* What stays of a repeat that is cut is a part of its first round, or of its last. */
    for (size_t i = 0; i < inner; i++)
        if (i + frames[i].repeat_frames > inner)
            frames[i].repeat_frames = frames[i].repeat_times = 0;
    memmove(&frames[inner], &frames[count - outer], outer * sizeof(*frames));
    stack->frames.count = max_frames;
    frames[inner - 1].omitted += depth - stack_depth(stack);
}
