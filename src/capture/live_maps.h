/* Keeps the surveyed maps true for the tracer, reading them all again only when it must. */
#pragma once

#include "capture/workspace.h"
#include "target/target.h"

struct live_maps {
    const struct maps *current;
    struct maps reread;
    unsigned code_epoch;              /* rises whenever `current` loses the code of a file */
    VECTOR(struct mapping) file_code; /* of `current`, as are these totals */
    uint64_t mapped_bytes, code_bytes, data_bytes;
    struct target *target;
    struct workspace *workspace;
    int query_fd; /* -1 before Linux 6.11, which brought PROCMAP_QUERY */
};

void live_maps_init(struct live_maps *maps, struct target *target, struct workspace *workspace,
                    const struct maps *surveyed);
void live_maps_free(struct live_maps *maps);

/* Makes `current` right about code. */
void live_maps_check_code(struct live_maps *maps);
/* The same, much faster, for the code that these threads are in. They must still be there. */
void live_maps_check_stacks(struct live_maps *maps, struct thread *const *threads, size_t count);
/* The extent of the readable mapping that holds or closely follows a stack pointer. */
bool live_maps_find_stack(struct live_maps *maps, uint64_t sp, struct mapping *found);
