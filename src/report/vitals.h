/* A process's use of what can run out. 0 is unknown, and for a limit also none. */
#pragma once

#include "tasks/observations.h"

struct listener {
    const char *address; /* "TCP 127.0.0.1:80" */
    uint32_t queued;     /* connections that it has not accepted */
    uint32_t limit;
};

struct vitals {
    bool is_known;
    uint64_t resident, swapped; /* bytes */
    /* Of the cgroup that has the least left. Its use leaves out the files that it caches. */
    uint64_t group_memory, memory_limit;
    uint64_t periods, throttled_periods; /* of the cgroup that is throttled most, since it began */
    uint64_t descriptors, descriptor_limit;
    struct listener *listeners; /* in the report's arena */
    size_t listener_count;
    struct heap_use heap;
};
