/* A process that is only a core file now, with the files that it had mapped. */
#pragma once

#include "base/warnings.h"
#include "target/core_notes.h"
#include "target/target.h"

struct core_request {
    const char *path;
    const char *executable;  /* instead of the path that the core gives; or NULL */
    const char *directories; /* also searched for its files, separated by colons; or NULL */
};

struct core_file {
    int fd; /* -1 if it is missing, or is not the one that was mapped */
    struct span bytes;
};

struct core {
    struct span file;
    int64_t time; /* when it was written */
    struct core_notes notes;
    struct maps maps;
    VECTOR(struct core_file) files;     /* by number, from 1 */
    struct copied_bytes saved;          /* what the core itself holds */
    struct copied_bytes all;            /* that, over what its files supply */
    VECTOR(struct address_range) holes; /* offsets in `file` that were never written */
    struct warnings warnings;
};

/* As target_open. The target has no descriptors, and target->core is set. */
MUST_CHECK struct error *target_open_core(struct target *target,
                                          const struct core_request *request);

/* For the other files of src/target. */
int core_open_mapped_file(const struct core *core, const struct mapping *mapping);
/* core_files.c: opens the files of core->notes.files that match the core, and warns of the rest. */
void core_find_files(struct core *core, const struct core_request *request, uint64_t entry_point);
