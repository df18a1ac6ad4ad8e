#include "symbolize/stack_names.h"

void name_stacks(struct stack_names *names, const struct stack_table *table,
                 const struct code_sources *sources, const struct module_set *modules,
                 const struct maps *maps)
{
    // These come first, so that their numbers index the list.
    VECTOR_EACH (logical, &table->logical_frames) {
        struct named_frame named = {
            {.origin = logical->origin, .assembly = logical->assembly}, NULL, logical->is_inlined};
        vector_push(&named.names.chain, logical->name);
        vector_push(&names->list, named);
    }
    VECTOR_EACH (stack, &table->stacks) {
        for (size_t i = 0; i < stack->frame_count; i++) {
            uint64_t address = trace_frame_address(&stack->frames[i]);
            if (stack->frames[i].logical || hash_map_find(&names->by_address, address))
                continue;
            struct named_frame named = {{&names->arena}, module_set_find(modules, address)};
            symbolize(sources, modules, maps, address, &named.names);
            hash_map_put(&names->by_address, address, names->list.count);
            vector_push(&names->list, named);
        }
    }
}

size_t stack_names_find(const struct stack_names *names, const struct trace_frame *frame)
{
    return frame->logical ? frame->logical - 1
                          : *hash_map_find(&names->by_address, trace_frame_address(frame));
}

void stack_names_free(struct stack_names *names)
{
    VECTOR_EACH (named, &names->list)
        vector_free(&named->names.chain);
    vector_free(&names->list);
    hash_map_free(&names->by_address);
    arena_free(&names->arena);
}
