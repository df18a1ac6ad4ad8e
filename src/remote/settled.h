/*
 * The one way to read records that the running process may change meanwhile. A reading counts once
 * the next one repeats it. All items are read before any is read again, so those that settle in the
 * second round were as shown at one time.
 */
#pragma once

#include "remote/page_cache.h"

/* What a reading gives: one of these, or reading_of(a hash of all that changes when it runs). */
enum {
    READING_TORN,  /* it is known to be of no use */
    READING_FINAL, /* it needs no second: the item is gone, or its own counter vouches for it */
};

static inline uint64_t reading_of(uint64_t hash)
{
    return hash | 2;
}

struct settling {
    uint64_t (*read)(void *context, size_t item);
    void *context;
    size_t count;
    struct page_cache *cache; /* that `read` goes through, to be emptied between rounds; or NULL */
    /* Optional. Called right after an item's last reading. False ends it all. */
    bool (*take)(void *context, size_t item, bool is_settled);
    void (*forget)(void *context); /* optional: empties the caller's own caches between rounds */
    int64_t deadline;              /* or 0 */
    int64_t patience; /* for how long to go on after the usual few rounds, with naps between */
};

/* Returns whether all items settled. */
bool read_settled(struct settling settling);
