/* The objects of a few types, found by a sweep of the process's memory. Some may be garbage. */
#pragma once

#include "runtimes/heap_search.h"
#include "runtimes/v8/objects.h"

struct v8_census {
    struct found_words generators; /* of async functions and async generators, while suspended */
    struct found_words promises;   /* that are pending, and that something waits for */
    struct found_words timers;     /* node's Timeout objects */
    struct found_words wrappers;   /* of native objects */
};

void v8_take_census(struct v8_heap *heap, struct heap_search *search, struct v8_census *census);
void v8_census_free(struct v8_census *census);
