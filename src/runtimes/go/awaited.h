/*
 * The object that each parked goroutine waits on. That is read after the release, since it would
 * lengthen the stop, and counts only if the goroutine has not run since.
 */
#pragma once

#include "runtimes/go/code.h"
#include "runtimes/go/layout.h"

enum go_awaited_kind {
    AWAITS_UNKNOWN,
    AWAITS_CHANNEL,
    AWAITS_DESCRIPTOR,
    AWAITS_CONNECTION, /* of database/sql */
    AWAITS_CONDITION,
    AWAITS_WAIT_GROUP,
    AWAITS_MUTEX,
    AWAITS_READERS, /* a writer that has an RWMutex's inner mutex */
    AWAITS_WRITER,
};

/* A goroutine that has been listed. */
struct go_listed {
    uint64_t record;
    size_t fiber;     /* its index among the tasks */
    uint64_t waiting; /* its entry in a channel's queue, or 0 */
    uint64_t defers;
    uint8_t turns; /* counts how often it has left a thread */

    enum go_awaited_kind kind;
    const char *words;
    uint64_t object;          /* an address or a descriptor; or 0 if it is not known */
    uint64_t call_sp;         /* of the frame that has asked for a lock */
    struct evidence evidence; /* that nobody has unlocked it */
};

struct go_listing {
    const struct go_layout *layout;
    const struct go_code *code;
    struct task_walk *walk;
    struct memory *copy; /* the records and stacks, as they were listed */
    VECTOR(struct go_listed) list;
    struct address_range semaphores; /* the table of their waiters, if any goroutine is one */
};

/* A listed goroutine's frames. Their sp is `shift` less than its own. */
struct go_frames {
    const struct trace_frame *items;
    size_t count;
    uint64_t shift;
};

struct go_frames go_frames_of(const struct go_listing *listing, const struct go_listed *listed);
/* Sets the second half of each. */
void go_find_awaited(struct go_listing *listing);
