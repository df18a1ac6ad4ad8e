/* What an unwinder is given: the process, and one stack to walk. */
#pragma once

#include "modules/module_set.h"
#include "unwind/trace.h"

struct unwinder;

/* All borrowed. */
struct unwind_world {
    const struct arch *arch;
    const struct maps *maps;
    const struct module_set *modules;
    const struct code_sources *sources;
    struct memory *code; /* for code outside the modules, and GOT slots: the live target */
    int64_t deadline;
};

struct unwind_request {
    struct cursor start;
    struct memory *stack; /* where stacks are read: the snapshot, or a view of it */
    struct span window;   /* optional: read first, and faster. The stack's own bytes. */
    /* No fallback where there is no rule: for telling a real context from chance bytes. */
    bool rules_only;
    /* The thread was read in place, so a guess at a register that it lacks is not good enough. */
    bool is_in_place;
    /* Only the window was read with the registers. It starts at sp; the rest was read later. */
    bool is_sample;
    size_t max_frames; /* 0 for the default, about a million */
};
