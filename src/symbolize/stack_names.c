#include "symbolize/stack_names.h"

#include "symbolize/folded.h"

static uint64_t caller_of(const struct stored_stack *stack, size_t frame)
{
    return frame + 1 < stack->frame_count ? stack->frames[frame + 1].pc : 0;
}

void name_stacks(struct stack_names *names, const struct stack_table *table,
                 const struct code_sources *sources, const struct module_set *modules,
                 const struct maps *maps)
{
    // These come first, so that their numbers index the list.
    VECTOR_EACH (logical, &table->logical_frames) {
        struct named_frame named = {{.origin = logical->origin, .assembly = logical->assembly},
                                    .is_inlined = logical->is_inlined};
        vector_push(&named.names.chain, logical->name);
        vector_push(&names->list, named);
    }
    VECTOR_EACH (stack, &table->stacks) {
        for (size_t i = 0; i < stack->frame_count; i++) {
            uint64_t address = trace_frame_address(&stack->frames[i]), caller = caller_of(stack, i);
            const uint64_t *known = hash_map_find(&names->by_address, address);
            if (stack->frames[i].logical ||
                (known && (!names->list.items[*known].is_folded ||
                           key_map_find(&names->by_call, KEY(address, caller)))))
                continue;
            struct module *module = module_set_find(modules, address);
            struct named_frame named = {{&names->arena}, module, address};
            symbolize(sources, modules, maps, address, &named.names);
            named.is_folded = named.names.symbol && module && is_folded_code(module, address);
            if (named.is_folded) {
                name_folded_code(module, address, module_set_find(modules, caller), caller,
                                 &named.names);
                key_map_put(&names->by_call, KEY(address, caller), names->list.count);
            }
            hash_map_put(&names->by_address, address, names->list.count);
            vector_push(&names->list, named);
        }
    }
}

size_t stack_names_find(const struct stack_names *names, const struct stored_stack *stack,
                        size_t frame)
{
    if (stack->frames[frame].logical)
        return stack->frames[frame].logical - 1;
    uint64_t address = trace_frame_address(&stack->frames[frame]);
    size_t index = *hash_map_find(&names->by_address, address);
    return names->list.items[index].is_folded
               ? *key_map_find(&names->by_call, KEY(address, caller_of(stack, frame)))
               : index;
}

void stack_names_free(struct stack_names *names)
{
    VECTOR_EACH (named, &names->list)
        vector_free(&named->names.chain);
    vector_free(&names->list);
    hash_map_free(&names->by_address);
    key_map_free(&names->by_call);
    arena_free(&names->arena);
}
