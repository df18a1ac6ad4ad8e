/*
 * A stop that cannot land inside a call. A perf timer that overflows only in user mode sends the
 * thread a signal that it ignores, and a traced thread stops for that. If we die, it is ignored.
 */
#pragma once

#include "capture/tracer.h"

/* Sets `stop_signal` of each thread, to 0 if it has no signal to spare. Takes a tick at times. */
void choose_stop_signals(struct tracer *tracer, const struct tracees *threads);

/*
 * Stops and reads as many of the threads as reach their own code within a millisecond of the first.
 * Those get ROLE_DONE. False if there is none. `is_instant` is as in hold.h.
 */
bool stop_by_overflow(struct tracer *tracer, const struct tracees *threads, bool is_instant);
