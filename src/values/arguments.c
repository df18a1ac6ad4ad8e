#include "values/arguments.h"

#include "values/shapes.h"

struct reading {
    VECTOR(struct argument) list;
};

static void read_frame(void *argument, const struct frame_view *view,
                       const struct frame_place *place)
{
    struct reading *reading = argument;
    for (unsigned depth = place->call_count; depth-- > 0;) {
        for (size_t i = 0; i < place->variable_count; i++) {
            const struct variable *variable = &place->variables[i];
            if (variable->depth != depth)
                continue;
            vector_push(&reading->list,
                        (struct argument){view->index, variable->name,
                                          variable_describe(view, place, variable),
                                          place->call_count - 1 - depth, place->call_count});
        }
    }
}

struct arguments arguments_read(struct value_reader *reader, const struct trace *trace,
                                struct memory *stack)
{
    struct reading reading = {0};
    struct frame_view view = {reader, trace, 0, stack};
    for (; view.index < trace->frames.count; view.index++)
        frame_visit(&view, read_frame, &reading);
    struct arguments arguments = {NULL, reading.list.count};
    if (arguments.count)
        arguments.items = arena_copy(reader->names, reading.list.items,
                                     arguments.count * sizeof(*arguments.items));
    vector_free(&reading.list);
    return arguments;
}

void arguments_number(struct arguments *arguments, const struct stack_names *names,
                      const struct stored_stack *stack)
{
    size_t next = 0, kept = 0;
    uint64_t number = 0;
    for (size_t frame = 0; frame < stack->frame_count && next < arguments->count; frame++) {
        const struct named_frame *named = &names->list.items[stack_names_find(names, stack, frame)];
        for (; next < arguments->count && arguments->items[next].frame == frame; next++) {
            struct argument argument = arguments->items[next];
            argument.frame = number + argument.calls_inside;
            if (!named->is_folded && argument.call_count == named->names.chain.count)
                arguments->items[kept++] = argument;
        }
        number += named->names.chain.count;
    }
    arguments->count = kept;
}
