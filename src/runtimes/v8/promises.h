/* What goes on when a promise is settled. */
#pragma once

#include "runtimes/v8/objects.h"

struct js_reaction {
    uint64_t generator; /* that it resumes */
    uint64_t promise;   /* that it helps to settle */
    uint64_t next;
};

/* Takes a promise's PROMISE_REACTIONS, and then each `next` until that is 0. */
struct js_reaction js_reaction_at(struct v8_heap *heap, uint64_t address);
/* What a function leads to, if it is one of V8's own, such as a promise's `resolve`. */
struct js_reaction js_effect_of(struct v8_heap *heap, uint64_t function);
