/* One thread, as the tracer sees it through /proc and ptrace. */
#pragma once

#include "capture/kernel_view.h"
#include "target/proc.h"

/* What is to be done with a thread. */
enum tracee_role {
    ROLE_ASLEEP,  /* read in place, and check afterwards that it has stayed */
    ROLE_RUNNING, /* catch it asleep, or in one of the ways below */
    ROLE_STOP,    /* a running thread that is about to be stopped */
    ROLE_HOLD,    /* a sleeper that must be stopped too: first, and released last */
    ROLE_DONE,    /* it has been sampled or stopped, or given up on */
    ROLE_NONE,    /* ended, or has no stack */
};

enum tracee_hold {
    HOLD_NONE,
    HOLD_SEIZED,
    HOLD_REQUESTED, /* seized, and will stop */
    HOLD_STOPPED,
};

/* Of reading a running thread: see busy/running.c. */
enum way {
    WAY_OVERFLOW,
    WAY_PREEMPT_BY_SAMPLE,
    WAY_CPU_TIMER,
    WAY_TICK,
    WAY_SAMPLE,
    WAY_NAP,
    WAY_COUNT,
};

struct tracee {
    struct thread *thread; /* in the workspace */
    bool is_leader;
    enum tracee_role role;
    enum tracee_hold hold;
    struct proc_syscall seen;        /* at the last look */
    struct thread_counters counters; /* from just before that look */
    unsigned cpu;
    int64_t last_run; /* if the kernel's view was that look, and gave all its registers; else 0 */
    unsigned confirmed_in; /* the last round in which the view showed the same counters */
    unsigned code_epoch;   /* that of the maps when it was read (live_maps.h) */
    bool was_left_seized;  /* see tracer_run_helper */
    bool unstoppable;      /* ptrace refused it */
    int pending_signal;    /* it stopped to take this signal, which it must still get */
    int64_t held_since;

    /* What is known of it as a running thread. */
    uint8_t tries[WAY_COUNT];
    enum way last_way; /* whose try has yet to be counted, or WAY_COUNT */
    int stop_signal;   /* see busy/overflow_stop.h */
    bool has_no_signal;
    bool is_real_time;
    bool runs_a_guest;     /* a stop would make its virtual CPU leave KVM_RUN */
    bool is_out_of_reach;  /* we may not run on its CPU */
    bool is_free_to_trace; /* and no stray signal can be addressed to it */
    bool gives_samples;
    bool has_busy_siblings;
    bool was_in_own_code; /* at a stop */
};

/*
 * Refreshes `counters`, `seen` and, if it sleeps, its state. False, and it is marked, if it is gone
 * or has no stack.
 */
bool tracee_look(struct tracee *tracee, const struct target *target);
/* The same from the kernel's view of a sleeper. */
void tracee_take_view(struct tracee *tracee, const struct kernel_thread *view,
                      const struct arch *arch);
/* The same for its name and state alone. */
bool tracee_read_state(struct tracee *tracee, const struct target *target);
/* For a thread that was found asleep just after these counters were read. */
bool has_not_run(const struct target *target, pid_t tid, struct thread_counters since);
void tracee_mark_ended(struct tracee *tracee);
/* Makes it a running thread that has yet to be read. */
void tracee_forget_reading(struct tracee *tracee);

/* Asks a seized thread to stop. */
void tracee_interrupt(struct tracee *tracee);
/*
 * Waits for the stop, then reads the registers. False if the thread has ended, or if it has not
 * stopped by the deadline or cannot stop because it sleeps uninterruptibly.
 */
bool tracee_await_stop(struct tracee *tracee, const struct target *target, int64_t deadline);
/* Returns for how long it was held. One that never stopped is freed by the tracer's exit. */
int64_t tracee_release(struct tracee *tracee, const struct target *target);
/* Reaps it if it has died while seized. Safe in a signal handler. */
void tracee_reap_if_dead(const struct tracee *tracee);
