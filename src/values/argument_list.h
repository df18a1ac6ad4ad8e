/* The arguments of one task's frames, as a report has them. */
#pragma once

#include "base/text.h"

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

static inline bool arguments_equal(const struct arguments *left, const struct arguments *right)
{
    for (size_t i = 0; left->count == right->count && i < left->count; i++)
        if (left->items[i].frame != right->items[i].frame ||
            !same_string(left->items[i].value, right->items[i].value))
            return false;
    return left->count == right->count;
}
