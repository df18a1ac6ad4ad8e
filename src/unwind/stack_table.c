#include "unwind/stack_table.h"

#include "base/text.h"

/* All of a frame but its pc and sp. */
static uint64_t frame_traits(const struct trace_frame *frame)
{
    return (uint64_t)frame->logical << 16 | (uint64_t)frame->via << 8 |
           (uint64_t)frame->exact_pc << 1 | frame->signal_frame;
}

static bool same_stack(const struct stored_stack *stack, const struct trace *trace)
{
    if (stack->end != trace->end || stack->frame_count != trace->frames.count)
        return false;
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct trace_frame *left = &stack->frames[i], *right = &trace->frames.items[i];
        if (left->pc != right->pc || frame_traits(left) != frame_traits(right))
            return false;
    }
    return true;
}

int stack_table_add(struct stack_table *table, const struct trace *trace)
{
    uint64_t key = trace->end;
    VECTOR_EACH (frame, &trace->frames)
        key = hash_mix(key, frame->pc + (frame_traits(frame) << 32));
    /* Stacks whose hashes collide take the keys that follow. */
    for (const uint64_t *index; (index = hash_map_find(&table->by_hash, key)); key++)
        if (same_stack(&table->stacks.items[*index], trace))
            return (int)*index;

    struct stored_stack stack = {.frame_count = trace->frames.count, .end = trace->end};
    if (stack.frame_count)
        stack.frames = arena_copy(&table->arena, trace->frames.items,
                                  stack.frame_count * sizeof(*stack.frames));
    hash_map_put(&table->by_hash, key, table->stacks.count);
    vector_push(&table->stacks, stack);
    return (int)table->stacks.count - 1;
}

static bool same_frame(const struct logical_frame *left, const struct logical_frame *right)
{
    return left->name.line == right->name.line && left->name.column == right->name.column &&
           left->name.plumbing == right->name.plumbing && left->is_inlined == right->is_inlined &&
           same_string(left->name.function, right->name.function) &&
           same_string(left->name.file, right->name.file) &&
           same_string(left->origin, right->origin) && same_string(left->assembly, right->assembly);
}

static size_t logical_index(struct stack_table *table, struct logical_frame frame)
{
    uint64_t key = hash_string(frame.name.line, frame.name.function);
    key = hash_string(key, frame.name.file ? path_basename(frame.name.file) : NULL);
    for (const uint64_t *index; (index = hash_map_find(&table->logical_by_hash, key)); key++)
        if (same_frame(&table->logical_frames.items[*index], &frame))
            return *index;
    frame.name.function = arena_strdup(&table->arena, frame.name.function);
    frame.name.file = arena_strdup(&table->arena, frame.name.file);
    frame.origin = arena_strdup(&table->arena, frame.origin);
    frame.assembly = arena_strdup(&table->arena, frame.assembly);
    hash_map_put(&table->logical_by_hash, key, table->logical_frames.count);
    vector_push(&table->logical_frames, frame);
    return table->logical_frames.count - 1;
}

struct trace_frame stack_table_logical_frame(struct stack_table *table, struct logical_frame frame)
{
    return (struct trace_frame){.logical = logical_index(table, frame) + 1, .via = VIA_RUNTIME};
}

void stack_table_free(struct stack_table *table)
{
    vector_free(&table->stacks);
    vector_free(&table->logical_frames);
    hash_map_free(&table->by_hash);
    hash_map_free(&table->logical_by_hash);
    arena_free(&table->arena);
}
