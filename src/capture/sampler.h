/*
 * Samples of a running thread through perf events. In a timer interrupt the kernel copies the
 * thread's registers and the top of its stack. No signal is sent, and no system call is ended.
 */
#pragma once

#include "arch/arch.h"
#include "capture/code_list.h"

#define SAMPLER_DESCRIPTORS 2
#define SAMPLER_RING_SIZE (128 * KIB)

/* All zeros is a closed one. */
struct sampler {
    struct perf_event_mmap_page *ring;
    const struct arch *arch;
    int timer;
    int code_watch;
    bool is_armed;
    uint64_t surplus_end; /* in the ring: the samples before it came while the timer ran on */
};

struct sample {
    struct registers registers;
    struct span stack; /* from sp upwards. Valid until the next sampler_poll on any sampler. */
    bool in_kernel;
    /* Where we may not sample the kernel: the timer's ticks that found it there, before this. */
    unsigned ticks_missed;
};

/* False if the kernel refuses, or if we have no descriptors or lockable memory left. */
bool sampler_open(struct sampler *sampler, const struct arch *arch, pid_t tid);
void sampler_close(struct sampler *sampler);

static inline bool sampler_is_open(const struct sampler *sampler)
{
    return sampler->ring;
}

/* Asks for one sample, which comes once the thread has been on a CPU for a moment. */
void sampler_arm(struct sampler *sampler);
/*
 * Takes the sample if it has come. Never blocks. The code of files that the thread has mapped since
 * the last call, and before the sample, is added to `mapped`.
 */
bool sampler_poll(struct sampler *sampler, struct sample *sample, struct code_list *mapped);

/* The machine's first event in a second takes 15 ms to open. This does that in the background. */
void sampler_warm_up(void);
