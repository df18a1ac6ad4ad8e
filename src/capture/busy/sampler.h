/*
 * Samples of a running thread through perf events. In a timer interrupt the kernel copies the
 * thread's registers and the top of its stack. No signal is sent, and no system call is ended.
 */
#pragma once

#include "capture/busy/perf_event.h"
#include "capture/tracer.h"

struct sample {
    struct registers registers;
    struct span stack; /* from sp upwards. Valid until the next sample of any thread. */
    bool in_kernel;
};

/* False if the kernel refuses, or if we have no descriptors or lockable memory left. */
bool sampler_open(struct perf_event *sampler, const struct arch *arch, pid_t tid);
/* Turns it on, and sleeps until its first sample or the deadline. It is left on. */
void sampler_await(struct perf_event *sampler, int64_t deadline);
/* Turns it off, and takes the first sample. */
bool sampler_take(struct perf_event *sampler, const struct arch *arch, struct sample *sample);

/* Reads a thread that cannot be made to stand still, by one sample. False leaves it as it was. */
bool read_by_sample(struct tracer *tracer, struct tracee *tracee, int64_t deadline);
