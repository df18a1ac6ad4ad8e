/* How each task of one process has moved from dump to dump. All zeros has seen no dump. */
#pragma once

#include "base/clock.h"
#include "base/hash_map.h"
#include "report/shared_frames.h"

/* With less CPU time than this, a thread may just not have finished its first job. */
#define LEAST_SPIN (50 * MILLISECOND)

enum motion {
    MOTION_UNKNOWN,  /* it is new, or has no stack to compare */
    MOTION_PROGRESS, /* it has been elsewhere, or has woken and slept again */
    MOTION_STILL,    /* it has not run */
    MOTION_RESTING,  /* it sleeps where it did, but no counter says whether it ran in between */
    MOTION_RETRYING, /* its timeout has woken it, and it has done next to nothing but wait again */
    MOTION_SPINNING, /* it runs without blocking, and its process moves no bytes */
};

struct task_history {
    enum motion motion;
    int64_t since;    /* the time of the dump at which that motion began */
    bool was_excused; /* at that dump, so its earlier sleep does not count */
    uint64_t place;   /* a hash of its stack; 0 without one */
    uint64_t queue;   /* a hash of the place, the lock and its holder, if it waits for one */
    bool running;
    struct thread_counters after;
    uint64_t sp; /* of a fiber */
    pid_t tid;   /* that a fiber runs on */

    /* While a thread runs. */
    struct shared_frames loop;
    bool holds_up_loop, takes_turns;
    int64_t used, used_in_kernel; /* CPU time since it began to spin */
};

struct history {
    int64_t time;
    int64_t interval;                  /* since the dump before; 0 if there was none */
    VECTOR(struct task_history) tasks; /* the last dump's threads, then its fibers */
    struct key_map by_key;
    bool has_fibers; /* most samples list none */

    struct hash_map conditions; /* for each such finding of the last dump: when it was first seen */

    struct traffic traffic;
    bool has_moved_bytes; /* in the interval */
    bool has_worked;      /* in the interval, some thread of the program's has got on */
    int64_t
        last_served; /* the time of the last dump that showed a client served, or of the first */
    bool was_seen_serving;
};

/* Moves on to a later dump. */
void history_add(struct history *history, const struct report_process *process);
/* Takes over how long the last dump's tasks had been stuck, from one of its findings. */
void history_recall(struct history *history, const struct finding *finding, int process_index);
/* Call it after history_add. Sets for how long the dump's findings that are conditions have held.
 */
void history_time_conditions(struct history *history, struct report *report, int process_index);
/* For how long the task has got nowhere; 0 if it has, or is not known. */
int64_t history_time_without_progress(const struct history *history, pid_t tid, const char *fiber);
void history_free(struct history *history);
