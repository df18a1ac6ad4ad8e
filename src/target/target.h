/* The process being dumped. */
#pragma once

#include "target/live_memory.h"

/* A target that holds nothing. */
extern const struct target closed_target;

/*
 * Opens the process that has the process or thread ID `id`, and checks that we may read it. The
 * error gives the cause and the remedy. On success the caller calls target_close.
 */
MUST_CHECK struct error *target_open(struct target *target, pid_t id);
void target_close(struct target *target);

void target_set_auxv(struct target *target, const void *bytes, size_t size);
/* The value of an AT_* entry, or 0. */
uint64_t target_auxv(const struct target *target, uint64_t type);

/* The ERROR_GONE for a process that has exited or called exec. */
MUST_CHECK struct error *process_gone(pid_t pid);

MUST_CHECK struct error *target_read_maps(struct target *target, struct maps *maps);
MUST_CHECK struct error *target_read_maps_text(struct target *target, struct text *text);
/* Whether a file of this name is mapped at exactly these addresses now. */
bool target_still_maps(const struct target *target, const struct mapping *mapping);

/*
 * Opens the very file behind a mapping, even if it was deleted or replaced, or lies in a
 * container. -1 with errno if that cannot be had. With `may_be_leased` it first makes sure, for
 * some milliseconds, that the file has no write lease, whose holder an opening would send SIGIO.
 */
int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            bool may_be_leased);

/* False for a core, and for a process in another time namespace. */
bool target_shares_our_clocks(const struct target *target);
