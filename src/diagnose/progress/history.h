/* How each task of one process has moved from dump to dump. All zeros has seen no dump. */
#pragma once

#include "base/hash_map.h"
#include "report/shared_frames.h"

enum motion {
    MOTION_UNKNOWN,  /* it is new, or has no stack to compare */
    MOTION_PROGRESS, /* it has been elsewhere, or has woken and slept again */
    MOTION_STILL,    /* it has not run */
    MOTION_RESTING,  /* it sleeps where it did, but no counter says whether it ran in between */
    MOTION_RETRYING, /* its timeout has woken it, and it has done next to nothing but wait again */
    MOTION_SPINNING, /* it runs, and neither blocks nor reads nor writes */
};

struct task_history {
    enum motion motion;
    int64_t since;             /* the time of the dump at which that motion began */
    uint64_t place;            /* a hash of its stack; 0 without one */
    struct shared_frames loop; /* while it runs */
    bool running;
    struct thread_counters after;
    uint64_t sp; /* of a fiber */
};

struct history {
    int64_t time;
    VECTOR(struct task_history) tasks; /* the last dump's threads, then its fibers */
    struct key_map by_key;
};

/* Moves on to a later dump. */
void history_add(struct history *history, const struct report_process *process);
/* Takes over how long the last dump's tasks had been stuck, from one of its findings. */
void history_recall(struct history *history, const struct finding *finding, int process_index);
/* For how long the task has got nowhere; 0 if it has, or is not known. */
int64_t history_time_without_progress(const struct history *history, pid_t tid, const char *fiber);
void history_free(struct history *history);
