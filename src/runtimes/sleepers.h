/*
 * Which sleeping tasks can never be woken. As a collector does, it marks from the globals and from
 * the tasks that can run. A sleeper whose object is reached may be woken, so it marks from that one
 * too. Those that are left are abandoned.
 */
#pragma once

#include "remote/marking.h"
#include "runtimes/verdicts.h"

struct sleeper {
    uint64_t key, stamp; /* as in its verdict */
    const void *detail;  /* the runtime's */
    uint64_t kind;       /* equal for those that wait in the same place */
    bool is_woken;
    uint64_t behind; /* as in its verdict */
};

struct awaited_object {
    uint64_t object;
    size_t sleeper;
    bool is_watched; /* else it lies outside the heap, where anyone may reach it */
};

/* Set the first three. */
struct sleepers {
    struct marking *marking;
    /* Adds the roots of a sleeper that may be woken. */
    void (*wake)(void *context, const struct sleeper *sleeper);
    void *context;
    VECTOR(struct sleeper) list;
    VECTOR(struct awaited_object) awaited;
};

/* Call these two before any root is added. Any of its objects can end a sleeper's wait. */
void sleepers_add(struct sleepers *sleepers, struct sleeper sleeper);
/* For the sleeper that was added last. */
void sleepers_add_object(struct sleepers *sleepers, uint64_t object);

/* Once the other roots are in. Ends as soon as all are woken. False if time ran out. */
bool sleepers_judge(struct sleepers *sleepers, struct verdicts *abandoned);
/* With its marking. */
void sleepers_free(struct sleepers *sleepers);
