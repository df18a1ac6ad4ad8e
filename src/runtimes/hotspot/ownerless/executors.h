/* Pools of threads: ThreadPoolExecutor, with Tomcat's copy of it, ForkJoinPool, and Jetty's. */
#pragma once

#include "runtimes/hotspot/ownerless/survey.h"

/* Observes those whose workers are all at work while jobs are queued, and sets `full_pool`. */
void java_observe_executors(struct java_survey *survey);
/* The object behind which the jobs lie that are queued for this thread's pool, or 0. */
uint64_t java_queue_of(const struct java_survey *survey, struct java_heap *heap,
                       const struct surveyed_thread *worker);
