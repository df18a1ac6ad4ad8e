/* Keeps the surveyed maps true for the tracer, reading them all again only when it must. */
#pragma once

#include "capture/workspace.h"
#include "target/target.h"

struct live_maps {
    const struct maps *current;
    struct maps reread;
    unsigned code_epoch; /* rises whenever `current` loses the code of a file */
    struct target *target;
    struct workspace *workspace;
    int query_fd; /* -1 before Linux 6.11, which brought PROCMAP_QUERY */
};

void live_maps_init(struct live_maps *maps, struct target *target, struct workspace *workspace,
                    const struct maps *surveyed);
void live_maps_free(struct live_maps *maps);

/* Makes `current` right about code: all of it, or only the code that comes from files. */
void live_maps_check_code(struct live_maps *maps, bool files_only);
/* The extent of the readable mapping that holds or closely follows a stack pointer. */
bool live_maps_find_stack(struct live_maps *maps, uint64_t sp, struct mapping *found);
