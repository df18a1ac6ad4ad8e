/* How a process's tasks spent some time. Its arrays are in the report's arena. */
#pragma once

#include "tasks/task.h"

/* The time that equal tasks spent with one stack and one wait. */
struct profile_place {
    const char *tasks; /* what their names share, or where they start; or NULL */
    bool of_fibers, of_main_thread;
    bool is_running;
    int stack;         /* or NO_STACK: they had none, or there were too many places */
    struct wait *wait; /* without what varies from one time to the next; or NULL */
    uint64_t samples;
    int64_t time;
};

/* A thread got nowhere while it had work, in the watchdog's sense. */
struct stall {
    pid_t tid;
    const char *name;
    int64_t began; /* on the real-time clock */
    int64_t duration;
    bool goes_on; /* at the last sample */
    int stack;
    struct wait *wait;            /* or NULL */
    struct source_place loops_in; /* if it was running */
};

struct profile {
    int64_t duration;
    uint64_t samples;
    struct profile_place *places;
    size_t place_count;
    struct stall *stalls; /* the longest ones, in order of time */
    size_t stall_count;
    uint64_t more_stalls;
    bool is_of_dumps; /* not stored: its samples are all in the report, as dumps */
};
