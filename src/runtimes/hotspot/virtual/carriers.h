/* A carrier's stack has its own frames, and above them the newer ones of a virtual thread. */
#pragma once

#include "runtimes/hotspot/threads.h"

/*
 * Makes the trace, whose frames are named, the virtual thread's whole stack, and adds the rest as
 * the thread's own. Returns whether it did. Where fibers are not wanted, both stay in the trace.
 */
bool java_split_carrier(struct jvm *jvm, struct task_walk *walk, const struct java_thread *thread,
                        struct trace *trace);
