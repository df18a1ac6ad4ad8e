/* The objects that a JVM's statics and threads lead to. Dead ones lie intact beside them. */
#pragma once

#include "runtimes/heap_search.h"
#include "runtimes/hotspot/threads.h"

struct java_census {
    /* Asked once for each class. What it gives goes to `visit` with each instance, unless NULL. */
    const void *(*wants)(void *context, const struct java_class *class);
    void (*visit)(void *context, uint64_t object, const void *wanted);
    void *context;
};

/* False if the heap is of a kind that cannot be searched. */
bool java_visit_live_objects(struct java_heap *heap, struct heap_search *search,
                             const struct java_threads *threads, const struct java_census *census);
