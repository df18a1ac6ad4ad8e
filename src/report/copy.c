#include "report/copy.h"

#include "report/fields.h"

static void copy_strings(struct arena *arena, const struct record_type *type, void *record)
{
    for (const struct report_field *field = type->fields; field->key; field++) {
        const char **string = (const char **)((char *)record + field->offset);
        if (field->type == VALUE_STRING)
            *string = arena_strdup(arena, *string);
    }
}

static int copy_module(struct stack_copy *copy, int index)
{
    if (index == NO_MODULE)
        return index;
    struct report_module module = copy->from->modules.items[index];
    VECTOR_EACH (known, &copy->to->modules)
        if (known->base == module.base && same_string(known->path ?: "", module.path ?: ""))
            return (int)(known - copy->to->modules.items);
    copy_strings(copy->arena, &module_record, &module);
    vector_push(&copy->to->modules, module);
    return (int)copy->to->modules.count - 1;
}

int copy_stack(struct stack_copy *copy, int stack)
{
    const uint64_t *known = hash_map_find(&copy->stacks, (uint64_t)stack);
    if (stack == NO_STACK || known)
        return known ? (int)*known : NO_STACK;
    const struct report_stack *original = &copy->from->stacks.items[stack];
    struct report_stack copied = {.end = original->end, .has_own_frames = original->has_own_frames};
    VECTOR_EACH (frame, &original->frames) {
        vector_push(&copied.frames, *frame);
        copy_strings(copy->arena, &frame_record, vector_last(&copied.frames));
        vector_last(&copied.frames)->module = copy_module(copy, frame->module);
    }
    hash_map_put(&copy->stacks, (uint64_t)stack, copy->to->stacks.count);
    vector_push(&copy->to->stacks, copied);
    return (int)copy->to->stacks.count - 1;
}

struct wait *copy_wait(struct arena *arena, const struct wait *wait)
{
    if (!wait)
        return NULL;
    struct wait *copied = arena_copy(arena, wait, sizeof(*wait));
    copied->words = copied->detail = copied->preface = copied->remarks = NULL;
    copy_strings(arena, &wait_record, copied);
    copied->holders = wait->holder_count ? arena_copy(arena, wait->holders,
                                                      wait->holder_count * sizeof(*wait->holders))
                                         : NULL;
    for (size_t i = 0; i < wait->holder_count; i++) {
        copied->holders[i].fiber = arena_strdup(arena, wait->holders[i].fiber);
        copied->holders[i].command = arena_strdup(arena, wait->holders[i].command);
    }
    return copied;
}

struct source_place copy_place(struct arena *arena, struct source_place place)
{
    copy_strings(arena, &place_record, &place);
    return place;
}
