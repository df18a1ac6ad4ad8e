/*
 * The memory that the tracer writes and its parent reads. It is mapped at one address in both. The
 * tracer can be killed at any instruction, so only `is_finished` vouches for the threads.
 */
#pragma once

#include "base/error.h"
#include "snapshot/snapshot.h"

/* Bytes that stay valid however often the instant is repeated. */
#define EVERY_ROUND 0

struct logged_span {
    struct span span;
    unsigned round;
};

struct workspace {
    size_t size;
    _Atomic bool is_finished;
    unsigned round; /* the round in progress or the last one, from 1 */
    bool runtimes_copied;
    bool copied_ahead;   /* of the hold, apart from what belongs to the held threads */
    bool same_program;   /* no exit or exec came before the last copy */
    bool threads_missed; /* they appeared faster than they could be read */
    bool dumping_core;
    bool is_full;     /* something was not copied for want of room */
    int seize_error;  /* why ptrace refused a thread that nobody else traces, or 0 */
    int launch_error; /* why the tracer could not start, or 0 */
    int64_t time;
    int64_t hold_start; /* while threads are held: when the first was stopped. Else 0. */
    int64_t world_start;
    struct pause pause;
    struct span maps_text; /* if the maps had to be read again */

    struct thread *threads;
    size_t thread_count;
    size_t thread_capacity;
    struct logged_span *log;
    size_t log_count;
    uint8_t *bytes;
    size_t used;
    size_t ready; /* up to here the pages have been touched */
    size_t capacity;
};

/*
 * With room for that many threads. Pages cost memory only once they are used, and then a third of
 * our headroom at most.
 */
MUST_CHECK struct error *workspace_new(size_t thread_capacity, struct workspace **result);
void workspace_free(struct workspace *workspace);

/* Touches the pages for that many more bytes, so that the stop does not wait for them. */
void workspace_make_ready(struct workspace *workspace, size_t bytes);
/* Records bytes that were put at workspace->bytes + used. False if the log is full. */
bool workspace_log(struct workspace *workspace, struct span span, unsigned round);
/* Copies bytes of our own in. NULL if there is no room. */
const uint8_t *workspace_keep(struct workspace *workspace, const void *bytes, size_t size);
