/* Lets the runtimes copy their records, so that little of it is done while a thread is held. */
#pragma once

#include "capture/tracer.h"

/* All of them. It vouches for the threads that have `stands_still`. */
void copy_runtimes(struct tracer *tracer);
/*
 * The same before a hold, while threads run. If that was too slow to repeat in the hold, it sets
 * the workspace's `copied_ahead`. Otherwise it is dropped.
 */
void copy_runtimes_ahead(struct tracer *tracer);
/* Only what belongs to one thread, which stands still. One of the others must have come first. */
void copy_runtimes_of_thread(struct tracer *tracer, struct thread *thread);
/* Copies nothing, but finds the records of threads that have begun since. */
void index_runtime_threads(struct tracer *tracer);
