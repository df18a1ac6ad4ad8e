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

static bool same_name(const struct code_name *left, const struct code_name *right)
{
    return left->line == right->line && left->column == right->column &&
           left->plumbing == right->plumbing && same_string(left->function, right->function) &&
           same_string(left->file, right->file);
}

static size_t logical_index(struct stack_table *table, struct code_name name)
{
    uint64_t key = hash_string(hash_string(name.line, name.function), name.file);
    for (const uint64_t *index; (index = hash_map_find(&table->logical_by_hash, key)); key++)
        if (same_name(&table->logical_names.items[*index], &name))
            return *index;

    name.function = arena_strdup(&table->arena, name.function);
    name.file = arena_strdup(&table->arena, name.file);
    hash_map_put(&table->logical_by_hash, key, table->logical_names.count);
    vector_push(&table->logical_names, name);
    return table->logical_names.count - 1;
}

struct trace_frame stack_table_logical_frame(struct stack_table *table, struct code_name name)
{
    return (struct trace_frame){.logical = logical_index(table, name) + 1, .via = VIA_RUNTIME};
}

void stack_table_free(struct stack_table *table)
{
    vector_free(&table->stacks);
    vector_free(&table->logical_names);
    hash_map_free(&table->by_hash);
    hash_map_free(&table->logical_by_hash);
    arena_free(&table->arena);
}
