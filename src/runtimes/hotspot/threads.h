/* The JVM's threads: all that must be read in the stop, and nothing else. */
#pragma once

#include "runtimes/hotspot/blockers.h"
#include "runtimes/hotspot/virtual/chunks.h"

#define MAX_FAST_LOCKS 8

struct java_thread {
    struct thread_record record;
    uint64_t address; /* its JavaThread */
    struct address_range stack;
    struct saved_stack last_java_frame; /* sp is 0 while it runs Java code */
    uint64_t owner_id;
    uint64_t fast_locks[MAX_FAST_LOCKS]; /* the objects that it has locked without a monitor */
    struct java_blocker blocker;         /* of the virtual thread, if one is mounted */

    uint64_t mounted_id; /* of that virtual thread, or 0 */
    struct java_places older_frames;
    bool lacks_older_frames;

    /* After the release. */

    const char *name, *mounted_name;
    bool is_carrier; /* its trace is that of the virtual thread, which is listed as on it */
};

struct java_threads {
    struct java_thread *items;
    size_t count;
};

/* Its state is a struct java_heap, with the model set. */
extern const struct thread_reader java_thread_reader;

/* Its java.lang.Thread, and the virtual thread that is mounted on it or 0. */
uint64_t java_thread_object(struct java_heap *heap, const struct java_thread *thread);
uint64_t java_mounted_object(struct java_heap *heap, const struct java_thread *thread);
