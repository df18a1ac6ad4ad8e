/*
 * Finds objects that nothing lists, in the running process: by a pointer that they all have, such
 * as that to their type, or by marking (remote/marking.h). --fibers sets how long that may take.
 */
#pragma once

#include "remote/resident.h"
#include "runtimes/runtime.h"

struct heap_search {
    struct process *process;
    const char *what; /* the objects, in the plural */
    int64_t deadline;
    struct residency pages; /* `present` is what may be read */
    bool is_cut_short;
};

struct heap_search heap_search_begin(struct process *process, const char *what);
/* Takes note of pages that have come or gone. */
void heap_search_refresh(struct heap_search *search);
void heap_search_sweep(struct heap_search *search, void (*visit)(void *argument, struct span pages),
                       void *argument);
/* Warns if not all was searched. */
void heap_search_end(struct heap_search *search, struct warnings *warnings);

struct found_words {
    VECTOR(uint64_t) addresses;
};

/* Appends where the keys of `wanted` stand, freed memory included, and sorts all. */
void heap_search_words(struct heap_search *search, const struct hash_map *wanted,
                       struct found_words *found);
/* A whole search for nothing else. */
void heap_search(struct process *process, struct warnings *warnings, const struct hash_map *wanted,
                 const char *what, struct found_words *found);

/* The part of a thread's stack that was in use: the stop's copy, or else a core's, in arena. */
struct span stack_in_use(const struct process *process, const struct thread *thread,
                         struct arena *arena);
