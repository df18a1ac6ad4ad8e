/*
 * Frames that have returned stay on a stack, and look like live ones. But a thread writes only
 * where its stack is in use, so all that lies above a word that changes was live at that time.
 */
#include "capture/busy/outer_stack.h"

#include "base/clock.h"

#define DEPTH (64 * KIB)
#define READINGS 8
#define INTERVAL MILLISECOND

struct watched_stack {
    struct thread *thread;
    struct address_range range;
    uint64_t lowest_change; /* or range.end */
    uint64_t *words;
    bool *has_changed;
};

static size_t word_count(const struct watched_stack *stack)
{
    return (stack->range.end - stack->range.start) / sizeof(uint64_t);
}

static void read_again(struct memory *memory, struct watched_stack *stack, uint64_t *now)
{
    if (!memory_read(memory, stack->range.start, now, word_count(stack) * sizeof(*now)))
        return;
    for (size_t i = 0; i < word_count(stack); i++) {
        if (now[i] == stack->words[i])
            continue;
        stack->has_changed[i] = true;
        stack->lowest_change = MIN(stack->lowest_change, stack->range.start + i * sizeof(*now));
    }
}

static void keep_live_part(struct tracer *tracer, struct watched_stack *stack)
{
    for (size_t i = 0; i < word_count(stack); i++)
        if (stack->has_changed[i])
            stack->words[i] = 0;
    // A leaf function writes a little below its stack pointer.
    uint64_t start = stack->lowest_change + tracer->target->arch->red_zone;
    if (start < stack->range.end)
        stack->thread->stack =
            recorder_keep(&tracer->recorder, (struct span){start, stack->range.end - start,
                                                           (const uint8_t *)stack->words +
                                                               (start - stack->range.start)});
}

void copy_outer_stacks(struct tracer *tracer, const struct tracees *threads)
{
    struct memory *memory = &tracer->target->memory;
    AUTO_VECTOR(struct watched_stack) stacks = {0};
    struct arena arena = {0};
    VECTOR_EACH (tracee, &threads->list) {
        struct address_range range = top_of_own_stack(&tracer->stacks, (*tracee)->thread, DEPTH);
        struct watched_stack stack = {(*tracee)->thread, range, range.end};
        stack.words = arena_alloc(&arena, word_count(&stack) * sizeof(*stack.words));
        stack.has_changed = arena_alloc(&arena, word_count(&stack));
        if (range.end && memory_read(memory, range.start, stack.words, range.end - range.start))
            vector_push(&stacks, stack);
    }
    uint64_t *now = arena_alloc(&arena, DEPTH);
    for (int i = 1; i < READINGS && stacks.count && !deadline_passed(tracer->deadline); i++) {
        clock_sleep(INTERVAL);
        VECTOR_EACH (stack, &stacks)
            read_again(memory, stack, now);
    }
    VECTOR_EACH (stack, &stacks)
        keep_live_part(tracer, stack);
    arena_free(&arena);
}
