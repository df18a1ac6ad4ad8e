/* The JVM's threads: all that must be read in the stop, and nothing else. */
#pragma once

#include "runtimes/hotspot/blockers.h"
#include "runtimes/hotspot/virtual/chunks.h"

#define MAX_FAST_LOCKS 8

struct java_thread {
    uint64_t address;            /* its JavaThread */
    const struct thread *thread; /* NULL in a rehearsal */
    struct address_range stack;
    struct saved_stack last_java_frame; /* sp is 0 while it runs Java code */
    uint64_t owner_id;
    uint64_t fast_locks[MAX_FAST_LOCKS]; /* the objects that it has locked without a monitor */
    struct java_blocker blocker;         /* of the virtual thread, if one is mounted */

    uint64_t mounted_id; /* of that virtual thread, or 0 */
    struct java_places older_frames;
    bool lacks_older_frames;

    /* After the release. */
    bool has_moved; /* all of the above is of another moment than its registers */
    const char *name, *mounted_name;
    bool is_carrier; /* its trace is that of the virtual thread, which is listed as on it */
};

struct java_threads {
    VECTOR(struct java_thread) list;
    bool is_broken; /* some may be missing */
};

void java_threads_read(struct java_heap *heap, struct task_walk *walk,
                       struct java_threads *threads);
void java_threads_free(struct java_threads *threads);
/* Its java.lang.Thread, and the virtual thread that is mounted on it or 0. */
uint64_t java_thread_object(struct java_heap *heap, const struct java_thread *thread);
uint64_t java_mounted_object(struct java_heap *heap, const struct java_thread *thread);
/* Without its name and wait. */
struct found_task java_thread_as_found(const struct java_thread *thread);
