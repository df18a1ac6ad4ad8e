/* The pools of concurrent.futures.ThreadPoolExecutor. */
#pragma once

#include "runtimes/python/world.h"

/* Observes those whose workers are all at work while jobs are queued. */
void py_observe_executors(struct py_world *world);
