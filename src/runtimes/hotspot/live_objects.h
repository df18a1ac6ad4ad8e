/* The objects that a JVM's statics and threads lead to. Dead ones lie intact beside them. */
#pragma once

#include "runtimes/heap_search.h"
#include "runtimes/hotspot/object_graph.h"
#include "runtimes/hotspot/threads.h"

/* False if the heap is of a kind that cannot be searched. */
bool java_visit_live_objects(struct java_heap *heap, struct heap_search *search,
                             const struct java_threads *threads, const struct java_census *census);
