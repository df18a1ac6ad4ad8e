/* ZGC keeps a colour in each pointer, and mends a pointer to a moved object only when it is used.
 */
#pragma once

#include "runtimes/hotspot/layout.h"

enum zgc_kind { ZGC_NONE, ZGC_SINGLE, ZGC_GENERATIONAL };

struct zgc {
    enum zgc_kind kind;
    uint64_t offset_mask;
    uint64_t view;             /* of the single generation's three, the one that addresses are in */
    uint64_t forwardings[2];   /* by granule: the old generation's and the young one's */
    uint64_t colour_address;   /* of the mask that tells stale pointers */
    bool has_inverted_colours; /* as in struct hotspot_abi. The caller sets it after zgc_init. */
};

/* False if moved objects cannot be followed. */
bool zgc_init(struct zgc *zgc, enum zgc_kind kind, const struct remote *vm);
/* Where the object is now. `colour` is what colour_address held at that time. */
uint64_t zgc_resolve(const struct zgc *zgc, const struct remote *memory, uint64_t colour,
                     uint64_t pointer);
/* For a thread's own references, which have no colour: where it went if it is stale, or 0. */
uint64_t zgc_moved_to(const struct zgc *zgc, const struct remote *memory, uint64_t address);
