/* Releases differ in the order of a reaction's members, so each is known by its type. */
#include "runtimes/v8/promises.h"

#define WORD sizeof(uint64_t)
#define MOST_WORDS 8
/* After a scope and an outer context. */
#define FIRST_VARIABLE 2
#define MOST_VARIABLES 2

static void take(struct v8_heap *heap, uint64_t object, unsigned type, struct js_reaction *reaction)
{
    if (type == v8_number_of(heap, TYPE_ASYNC_FUNCTION) ||
        type == v8_number_of(heap, TYPE_ASYNC_GENERATOR))
        reaction->generator = object;
    else if (type == v8_number_of(heap, TYPE_CAPABILITY) && !reaction->promise)
        reaction->promise = v8_member(heap, object, CAPABILITY_PROMISE);
    else if (type == v8_number_of(heap, TYPE_PROMISE) && !reaction->promise)
        reaction->promise = object;
}

/* A built-in function has a number in place of its bytecode. */
static void take_context(struct v8_heap *heap, uint64_t function, struct js_reaction *reaction)
{
    uint64_t context = v8_member(heap, function, FUNCTION_CONTEXT);
    if (v8_member(heap, v8_member(heap, function, FUNCTION_SHARED), SHARED_DATA))
        return;
    for (uint64_t i = FIRST_VARIABLE; i < FIRST_VARIABLE + MOST_VARIABLES; i++) {
        uint64_t object = v8_item(heap, context, i);
        take(heap, object, v8_type_of(heap, object), reaction);
    }
}

struct js_reaction js_effect_of(struct v8_heap *heap, uint64_t function)
{
    struct js_reaction reaction = {0};
    if (v8_as(heap, function, TYPE_FUNCTION))
        take_context(heap, function, &reaction);
    return reaction;
}

struct js_reaction js_reaction_at(struct v8_heap *heap, uint64_t address)
{
    struct js_reaction reaction = {0};
    uint64_t map = v8_member(heap, v8_as(heap, address, TYPE_REACTION), OBJECT_MAP);
    uint64_t words = MIN(remote_get(&heap->remote, map, MAP_WORDS), MOST_WORDS);
    for (uint64_t i = 1; i < words; i++) {
        uint64_t object = v8_object(remote_word(&heap->remote, address + i * WORD));
        unsigned type = v8_type_of(heap, object);
        if (type == v8_number_of(heap, TYPE_REACTION))
            reaction.next = object;
        else if (type == v8_number_of(heap, TYPE_FUNCTION) && !reaction.generator)
            take_context(heap, object, &reaction);
        else
            take(heap, object, type, &reaction);
    }
    return reaction;
}
