/* A software perf event on one thread, and the ring in which it reports. */
#pragma once

#include "base/macros.h"

#include <linux/perf_event.h>
#include <sys/types.h>

/* Of the thread's CPU time, between two overflows of a timer. */
#define PERF_PERIOD 50000

/* All zeros is a closed one. */
struct perf_event {
    struct perf_event_mmap_page *ring;
    size_t ring_size;
    int fd;
};

/* Whether we may open any on this thread, and the kernel is safe for it. */
bool perf_is_allowed(pid_t tid);
/* The machine's first event in a second takes 15 ms to open. This does that in the background. */
void perf_warm_up(void);

/* It is opened disabled, and its descriptor is readable once it has a record. False with errno. */
bool perf_event_open(struct perf_event *event, struct perf_event_attr attributes, pid_t tid,
                     size_t ring_size);
void perf_event_close(struct perf_event *event);
void perf_event_switch(const struct perf_event *event, bool on);

/* Takes the oldest record of that type, cut to `size`, and drops any before it. */
bool perf_event_take(struct perf_event *event, uint32_t type, void *record, size_t size);
