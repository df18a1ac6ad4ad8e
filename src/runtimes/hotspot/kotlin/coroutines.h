/* Kotlin's suspended coroutines, without its debug agent. */
#pragma once

#include "runtimes/hotspot/threads.h"

/* Does next to nothing in a JVM that has not loaded Kotlin's continuations. */
void kotlin_add_coroutines(const struct java_model *model, struct task_walk *walk,
                           const struct java_threads *threads);
