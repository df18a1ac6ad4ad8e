/*
 * Which of a process's private pages exist. Reading any other would cost the target page tables,
 * or a read from disk.
 */
#pragma once

#include "remote/ranges.h"
#include "target/target.h"

struct residency {
    struct ranges present; /* anonymous, or copied on write */
    struct ranges swapped;
    bool cut_short; /* by the deadline */
};

/*
 * With PAGEMAP_SCAN, of Linux 6.7. It finds pages outside `maps` too, so these may be old. False
 * if the kernel cannot do it.
 */
bool residency_scan(int pagemap, const struct maps *maps, int64_t deadline,
                    struct residency *residency);
/* By reading an entry for each page of the private writable mappings. */
bool residency_read(int pagemap, const struct maps *maps, int64_t deadline,
                    struct residency *residency);
/*
 * By whichever of the two the kernel has; of a core, what it has saved. `with_swapped` counts
 * swapped pages as present. False, with errno, if the pagemap cannot be read.
 */
bool residency_list(struct target *target, const struct maps *maps, bool with_swapped,
                    int64_t deadline, struct residency *residency);
/* Adds the pages of shared memory that the process has touched. */
void residency_add_shared(struct target *target, const struct maps *maps, int64_t deadline,
                          struct residency *residency);
void residency_free(struct residency *residency);
