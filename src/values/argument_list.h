/* The arguments of one task's frames, as a report has them. */
#pragma once

#include "base/hash_map.h"

#define OPTIMIZED_OUT "optimized out"

struct argument {
    uint64_t frame; /* its number in the stack as it is shown, with recursion unfolded */
    const char *name;
    const char *value;
    /* Until arguments_number is called, `frame` counts machine frames, and this inlined calls. */
    unsigned calls_inside, call_count;
};

struct arguments {
    struct argument *items; /* by frame */
    size_t count;
};

static inline uint64_t arguments_hash(const struct arguments *arguments)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < arguments->count; i++)
        hash = hash_string(hash_mix(hash, arguments->items[i].frame), arguments->items[i].value);
    return hash;
}
