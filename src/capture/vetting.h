/*
 * Whether a running thread runs only its own code, so that a stop cannot cut a system call short.
 * The kernel does not say what a running thread is doing, so it is watched for a while.
 */
#pragma once

#include "capture/sampler.h"
#include "target/target.h"

/* What the kernel has counted since the thread began. */
struct usage {
    uint64_t user_ticks;
    uint64_t kernel_ticks;
    uint64_t transfers;
    uint64_t sleeps;
    bool is_real_time;
};

struct vetting {
    const struct target *target;
    pid_t tid;
    int64_t began;
    struct usage first;
    unsigned user_samples;
    unsigned kernel_samples;
    unsigned kernel_streak; /* the latest samples, if they were in the kernel */
};

enum decision { DECISION_OPEN, DECISION_STOP, DECISION_LEAVE };

void vetting_begin(struct vetting *vetting, const struct target *target, pid_t tid);
void vetting_add_sample(struct vetting *vetting, const struct sample *sample);

/*
 * For a thread that has been sampled. Unless the report gains by a stop, any sign of a system call
 * counts against one. If it does gain, calls that are brief and neither block nor transfer do not.
 */
enum decision vetting_by_samples(const struct vetting *vetting, bool stop_gains);
/* For one that cannot be sampled. It takes 20 to 100 ms of the thread's CPU time. */
enum decision vetting_by_counters(const struct vetting *vetting);

/*
 * Whether the program is set-uid or set-gid, and we are not root. Were it to run itself again just
 * as we trace it, the kernel would withhold the privilege.
 */
bool tracing_may_cost_privilege(const struct target *target);
