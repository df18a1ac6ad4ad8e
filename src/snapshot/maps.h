/* An address space's mappings, sorted and not overlapping. All zeros is an empty one. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"

#include <sys/types.h>

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode; /* 0 if anonymous */
    dev_t device;
    bool readable;
    bool writable;
    bool executable;
    bool shared;
    bool deleted;
    const char *path; /* without " (deleted)"; a name such as "[stack]"; or "". Never NULL. */
};

struct maps {
    VECTOR(struct mapping) list;
    struct arena paths;
};

/* Borrows a path as the kernel gives it, and cuts " (deleted)" off it. */
void mapping_set_path(struct mapping *mapping, char *path);

/* Replaces maps with what the text of /proc/PID/maps says. Malformed lines are skipped. */
void maps_parse(struct maps *maps, const char *text, size_t length);
/* The mapping that holds address, or NULL. O(log n). */
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
/* That one, or else the next above it, or NULL. */
const struct mapping *maps_find_from(const struct maps *maps, uint64_t address);
bool maps_is_code(const struct maps *maps, uint64_t address);
void maps_free(struct maps *maps);

static inline bool mappings_share_file(const struct mapping *left, const struct mapping *right)
{
    return left->inode == right->inode && left->device == right->device;
}
