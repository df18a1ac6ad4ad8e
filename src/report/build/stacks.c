#include "report/build/stacks.h"

#include "report/build/frame_names.h"
#include "report/fold.h"
#include "report/frame_roles.h"

#include <assert.h>

static int add_module(struct stack_builder *builder, const struct module *module)
{
    const uint64_t *known = hash_map_find(&builder->module_index, (uintptr_t)module);
    if (known)
        return (int)*known;
    size_t index = builder->process->modules.count;
    struct report_module entry = {
        .path = arena_strdup(builder->arena, module->path),
        .build_id = arena_strdup(builder->arena, module->build_id),
        .base = module->start,
        .deleted = module->deleted,
    };
    vector_push(&builder->process->modules, entry);
    vector_push(&builder->modules, module);
    hash_map_put(&builder->module_index, (uintptr_t)module, index);
    return (int)index;
}

/* Returns where in `named` the frames for this name start. */
static size_t add_named(struct stack_builder *builder, size_t name)
{
    const uint64_t *known = hash_map_find(&builder->by_name, name);
    if (known)
        return *known;
    const struct named_frame *named = &builder->names->list.items[name];
    struct report_frame place = {.module = named->module ? add_module(builder, named->module)
                                                         : NO_MODULE};
    size_t start = builder->named.frames.count;
    stack_add_named(&builder->named, place, &named->names, builder->arena);
    for (size_t i = start; i < builder->named.frames.count; i++) {
        struct report_frame *frame = &builder->named.frames.items[i];
        frame->pc = named->address;
        frame->role = frame_role_of(builder->process, frame);
    }
    hash_map_put(&builder->by_name, name, start);
    return start;
}

static void add_frames(struct stack_builder *builder, const struct stored_stack *stack,
                       size_t index)
{
    const struct trace_frame *walked = &stack->frames[index];
    size_t name = stack_names_find(builder->names, stack, index), at = add_named(builder, name);
    assert(builder->named.frames.items);
    do {
        struct report_frame frame = builder->named.frames.items[at];
        frame.pc = walked->pc;
        if (frame.module != NO_MODULE)
            frame.offset = walked->pc - builder->modules.items[frame.module]->bias;
        frame.via = walked->via;
        frame.exact_pc = walked->exact_pc;
        frame.signal_frame = walked->signal_frame && !frame.inlined;
        frame.inlined |= builder->names->list.items[name].is_inlined;
        vector_push(&builder->unfolded.frames, frame);
    } while (builder->named.frames.items[at++].inlined);
}

int stack_builder_add(struct stack_builder *builder, int stored_index)
{
    if (stored_index == NO_STACK)
        return NO_STACK;
    const uint64_t *known = hash_map_find(&builder->stack_index, stored_index);
    if (known)
        return (int)*known;

    const struct stored_stack *stored = &builder->table->stacks.items[stored_index];
    builder->unfolded.frames.count = 0;
    for (size_t i = 0; i < stored->frame_count; i++)
        add_frames(builder, stored, i);
    stack_fold(&builder->unfolded);

    struct report_stack stack = {.end = stored->end};
    vector_reserve(&stack.frames, builder->unfolded.frames.count);
    VECTOR_EACH (frame, &builder->unfolded.frames)
        vector_push(&stack.frames, *frame);

    size_t index = builder->process->stacks.count;
    vector_push(&builder->process->stacks, stack);
    hash_map_put(&builder->stack_index, stored_index, index);
    return (int)index;
}

void stack_builder_free(struct stack_builder *builder)
{
    vector_free(&builder->modules);
    vector_free(&builder->named.frames);
    vector_free(&builder->unfolded.frames);
    hash_map_free(&builder->by_name);
    hash_map_free(&builder->module_index);
    hash_map_free(&builder->stack_index);
}
