#include "report/build/frame_names.h"

void stack_add_named(struct report_stack *stack, struct report_frame place,
                     const struct code_names *names, struct arena *arena)
{
    place.origin = arena_strdup(arena, names->origin);
    place.assembly = arena_strdup(arena, names->assembly);
    size_t count = MAX(names->chain.count, 1);
    for (size_t i = 0; i < count; i++) {
        struct code_name name = names->chain.count ? names->chain.items[i] : (struct code_name){0};
        struct report_frame frame = place;
        frame.function = arena_strdup(arena, name.function);
        frame.file = arena_strdup(arena, name.file);
        frame.line = name.line;
        frame.column = name.column;
        frame.plumbing = name.plumbing;
        frame.inlined = i + 1 < count;
        frame.symbol = frame.inlined ? NULL : arena_strdup(arena, names->symbol);
        vector_push(&stack->frames, frame);
    }
}
