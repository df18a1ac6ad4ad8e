/*
 * What is done while threads stand still. The first hold is the dump's instant, of which the
 * sleepers and the parked tasks are true as well. A thread in a later one is read by itself.
 */
#pragma once

#include "capture/tracer.h"

/* Touches the memory that a hold of that many running threads will need. */
void hold_prepare(struct tracer *tracer, size_t threads, bool is_instant);
/* Starts the clock of --max-pause, and seizes the thread. If that fails, it is not tried again. */
bool hold_seize(struct tracer *tracer, struct tracee *tracee);

/* Copies the stacks of those that have registers, and what the runtimes keep of them all. */
void hold_copy(struct tracer *tracer, struct tracee *const *tracees, size_t count, bool is_instant);
/* The same for those of the list that ptrace has stopped. */
void hold_copy_stopped(struct tracer *tracer, const struct tracees *tracees, bool is_instant);

/* If it is stopped, lets it go with ROLE_DONE, and counts the hold. */
void hold_release(struct tracer *tracer, struct tracee *tracee);
/*
 * The same for a list, from its end. If the last is traced and has not stopped, only the end of the
 * calling helper frees it. The others shield it from stray signals, so they stay held until then
 * too. That gives false, and the helper must end at once.
 */
bool hold_release_all(struct tracer *tracer, const struct tracees *held);
/* `was_running`: the thread had work to do meanwhile. */
void hold_count(struct tracer *tracer, int64_t duration, bool was_running);
