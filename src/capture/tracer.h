/* The state of the process or thread that reads the target's threads. Private to src/capture. */
#pragma once

#include "base/clock.h"
#include "base/hash_map.h"
#include "capture/request.h"
#include "capture/stack_copy.h"
#include "capture/tracee.h"
#include "remote/page_cache.h"
#include "target/inner_ids.h"
#include "target/sleep_clock.h"
#include "target/socket_option.h"

struct tracer {
    struct target *target;
    const struct capture_request *request;
    const struct snapshot *snapshot; /* as far as the parent has got with it */
    struct workspace *workspace;
    bool may_stop;
    bool may_sample;
    bool has_view; /* kernel_view.h stands in for /proc where it can */

    /* In step with the workspace's threads. The array never moves. */
    struct tracee *tracees;
    struct hash_map by_tid;
    struct inner_ids inner_ids;
    struct live_maps maps;
    struct recorder recorder;
    struct stack_copier stacks;
    const struct sleep_clock *sleep_clock; /* or NULL */
    struct socket_lender lender;
    struct page_cache pages; /* for runtime_copy.c, as is the next */
    bool has_copied;

    /* Learnt once a thread is found running. */
    bool knows_means;
    bool hides_sleepers; /* the kernel shows no calls, so sleepers are among the runners */
    int64_t tick_period; /* see busy/ticks.h. 0 until it is needed, and -1 if there is none. */
    int lazy_wakeups;    /* see busy/preempt.c */

    int own_tasks; /* /proc/self/task */
    cpu_set_t own_cpus;

    timer_t kill_timer;
    bool has_kill_timer;
    int64_t deadline;         /* for waiting and copying; it leaves time to release everyone */
    volatile unsigned seizes; /* odd while a PTRACE_SEIZE is under way */
};

struct tracees {
    VECTOR(struct tracee *) list;
};

#define EACH_TRACEE(each, tracer)                                                                  \
    for (struct tracee * (each) = (tracer)->tracees;                                               \
         (each) < (tracer)->tracees + (tracer)->workspace->thread_count; (each)++)
