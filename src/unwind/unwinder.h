/* The step loop. One unwinder serves one dump, and caches a rule for each pc that it meets. */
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
    /* Only the window is of the registers' moment. It starts at sp; the rest was read later. */
    bool is_sample;
    size_t max_frames; /* 0 for the default, about a million */
};

struct unwinder *unwinder_new(const struct unwind_world *world);
void unwinder_free(struct unwinder *unwinder);

/* Replaces trace. It always has the first frame. */
void unwind(struct unwinder *unwinder, const struct unwind_request *request, struct trace *trace);
/* The same for a thread of a snapshot. It has no frames if the thread has no registers. */
void unwind_thread(struct unwinder *unwinder, struct snapshot *snapshot,
                   const struct thread *thread, struct trace *trace);

/* The call that a return address follows, with a PLT stub or GOT slot resolved where it can be. */
struct call_site unwinder_call_before(struct unwinder *unwinder, uint64_t return_address);
/* Code bytes: from the module's file, else from the target. Returns how many it copied. */
size_t unwinder_read_code(struct unwinder *unwinder, uint64_t address, void *buffer, size_t size);
