/* The objects that a collection would keep. The contracts do not describe the collector's heap. */
#pragma once

#include "runtimes/dotnet/state.h"
#include "runtimes/heap_search.h"

struct clr_census {
    /* Asked once for each type that has references. What it gives, unless NULL, goes with the
     * objects. */
    const void *(*wants)(void *context, uint64_t type);
    void (*visit)(void *context, uint64_t object, const void *wanted);
    void *context;
};

/* Marks from the handles, the stacks and these threads' statics. */
void clr_visit_live_objects(const struct remote *clr, struct heap_search *search,
                            const struct copier *snapshot, const struct thread_keys *threads,
                            const struct clr_census *census);
bool clr_leads_to(const struct remote *clr, struct heap_search *search, uint64_t from, uint64_t to);
