/* The tracer's state, shared by the files that plan and carry out the staged stop. */
#pragma once

#include "base/clock.h"
#include "base/hash_map.h"
#include "capture/capture.h"
#include "capture/stack_copy.h"
#include "capture/tracee.h"

struct tracer {
    struct target *target;
    const struct capture_request *request;
    enum stop_mode mode;
    const struct maps *surveyed_maps;
    struct workspace *workspace;

    /* In step with the workspace's threads. The array never moves. */
    struct tracee *tracees;
    struct hash_map by_tid;
    int descriptors_left;
    struct live_maps maps;
    struct recorder recorder;
    struct stack_copier stacks;

    timer_t kill_timer;
    bool has_kill_timer;
    int64_t deadline;         /* for waiting and copying; it leaves time to release everyone */
    volatile unsigned seizes; /* odd while a PTRACE_SEIZE is under way */
};

#define EACH_TRACEE(tracee, tracer)                                                                \
    for (struct tracee * (tracee) = (tracer)->tracees;                                             \
         (tracee) < (tracer)->tracees + (tracer)->workspace->thread_count; (tracee)++)

/* launch.c: runs staged_stop in a new process or thread, and returns when that is gone. */
MUST_CHECK struct error *tracer_launch(struct tracer *tracer);
/* launch.c: starts the clock of --max-pause, unless it runs already. */
void tracer_begin_holding(struct tracer *tracer);

/* roster.c: a tracee for each thread, with its role. Holds none. */
void roster_build(struct tracer *tracer);
/* roster.c: looks at a thread that was presumed idle. False if it needs a closer look. */
bool roster_confirm_presumption(struct tracer *tracer, struct tracee *tracee);
/* roster.c: that closer look, which chooses its role anew. Does nothing to other threads. */
void roster_drop_presumption(struct tracer *tracer, struct tracee *tracee);
/* roster.c: if any thread sleeps in place, even a brief hold of the leader could wake it. */
void roster_shield_threads_in_place(struct tracer *tracer);
/* roster.c: adds the threads that have appeared, as active ones. False if there are none. */
bool roster_add_new_threads(struct tracer *tracer);
/* roster.c: whether the mode allows a stop, going by the last look. */
bool roster_may_stop(struct tracer *tracer, struct tracee *tracee);
void roster_free(struct tracer *tracer);

/* staged_stop.c */
void staged_stop(struct tracer *tracer);
