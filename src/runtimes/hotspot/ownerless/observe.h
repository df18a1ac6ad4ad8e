/* What the JVM shows of a hang that has no lock's owner: see tasks/observations.h. */
#pragma once

#include "runtimes/hotspot/threads.h"

/* Call it once the threads have their waits. `at_stop` is the view in which they were read. */
void java_observe(const struct java_heap *at_stop, struct task_walk *walk,
                  const struct java_threads *threads);
