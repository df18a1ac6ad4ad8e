/* From a live process to a snapshot, with the least touch. The only user of ptrace. */
#pragma once

#include "base/warnings.h"
#include "capture/request.h"
#include "target/target.h"

/* Begins in the background what a capture would otherwise wait for. */
void capture_warm_up(const struct target *target, const struct capture_options *options);

/* Fills an empty snapshot with the maps. Stops nothing. */
MUST_CHECK struct error *capture_survey(struct target *target, struct snapshot *snapshot);

/*
 * Completes a surveyed snapshot. However it ends, the target has been released. ERROR_GONE means
 * that the process exited or called exec meanwhile.
 */
MUST_CHECK struct error *capture(struct target *target, const struct capture_request *request,
                                 struct snapshot *snapshot, struct warnings *warnings);

/*
 * After `capture`: lets `copy` read from the running process into the snapshot's storage, about
 * that many bytes. They last as long as the snapshot, but are not among its bytes.
 */
void capture_later(struct target *target, const struct capture_request *request,
                   struct snapshot *snapshot, size_t bytes,
                   void (*copy)(void *argument, struct copier *copier, struct snapshot *snapshot));

/*
 * Gets all the registers of the snapshot's threads that have `lacks_registers`, and clears that:
 * from the kernel where we may, else by a stop where that is harmless.
 */
void capture_full_registers(struct target *target, const struct capture_request *request,
                            struct snapshot *snapshot);

/* Instead of all these, for a target that is a core file. The snapshot borrows from the target. */
void capture_from_core(const struct target *target, struct snapshot *snapshot,
                       struct warnings *warnings);

/* Reads the threads' `after` counters, once those that were only woken by the stop sleep again. */
void capture_counters_after(const struct target *target, struct snapshot *snapshot);
