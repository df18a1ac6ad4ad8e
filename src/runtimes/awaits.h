/*
 * Functions that are suspended in an await, and so are on no thread. A runtime finds them in its
 * heap, and says what each awaits. They become fibers here, one for each chain.
 */
#pragma once

#include "runtimes/heap_search.h"
#include "tasks/wait_forms.h"

#define MOST_FED 4

/* One function. All addresses are only names here, and 0 is none. */
struct await {
    uint64_t key;
    uint64_t result;  /* the object by which others await it */
    uint64_t awaited; /* the same of what it awaits */
    uint64_t caller; /* for a runtime that links the other way: the key of the one that awaits it */
    uint64_t fed[MOST_FED]; /* other objects that its end helps to complete */
    const struct logical_frame *frame;
    enum fiber_state state;
    const struct wait_form *form; /* needed if it is parked */
    const char *object;           /* for the form's words; it must last as long as the report */
    uint64_t stamp;               /* optional: a hash of whatever changes when it runs */
    bool is_doubtful;             /* it may be garbage */
};

struct awaits {
    VECTOR(struct await) list;
};

struct await_source {
    const char *runtime;
    const char *what; /* in the plural */
    /* Appends all. Called again if the process has run meanwhile, and must then read afresh. */
    void (*find)(void *context, struct heap_search *search, struct awaits *found);
    void *context;
};

/* The words of most waits. */
#define AWAIT_FORM(names, class, words, ...)                                                       \
    {                                                                                              \
        NULL, names, AWAIT_KIND, class, words, __VA_ARGS__                                         \
    }

/*
 * Adds the chains to the walk. Those that a second search does not repeat are uncertain.
 * `by_object`, if it is not NULL, then maps each `result` and `fed` to the key of a fiber that
 * completes it.
 */
void add_awaits(struct process *process, struct task_walk *walk, const struct await_source *source,
                struct hash_map *by_object);
