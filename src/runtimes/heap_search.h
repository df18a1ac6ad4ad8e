/* Finds objects that nothing lists, by a pointer that they all have, such as that to their type. */
#pragma once

#include "runtimes/runtime.h"

struct found_words {
    VECTOR(uint64_t) addresses;
};

/*
 * Appends where the keys of `wanted` stand in the running process, freed memory included. Warns if
 * time ran out first. `what` names the objects, in the plural.
 */
void heap_search(struct process *process, struct warnings *warnings, const struct hash_map *wanted,
                 const char *what, struct found_words *found);
