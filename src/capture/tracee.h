/* One thread, as the tracer sees it through /proc and ptrace. */
#pragma once

#include "target/proc.h"
#include "target/target.h"

/* When in the staged stop a thread is taken. */
enum tracee_role {
    ROLE_IDLE,     /* stopped first and released last */
    ROLE_BRIEF,    /* idle, but tracing it can disturb others: held just around the world stop */
    ROLE_ACTIVE,   /* stopped last and released first */
    ROLE_IN_PLACE, /* never stopped */
    ROLE_NONE,     /* ended, or has no stack */
};

enum tracee_hold {
    HOLD_NONE,
    HOLD_REQUESTED, /* seized and interrupted */
    HOLD_STOPPED,
};

struct tracee {
    struct thread *thread; /* in the workspace */
    bool is_leader;
    enum tracee_role role;
    enum tracee_hold hold;
    int syscall_fd; /* kept open where descriptors allow, since a second read is then cheap */
    struct proc_syscall seen;        /* at the last look */
    struct thread_counters counters; /* when it was read in place */
    bool presumed_idle;              /* like its neighbours: it has not been looked at yet */
    bool just_moved;                 /* whatever call it sleeps in, it has only now entered */
    bool unstoppable;                /* ptrace refused it */
    int pending_signal;              /* it stopped to take this signal, which it must still get */
    int64_t held_since;
};

/* Refreshes `seen`. False, and the thread is marked as ended, if it is gone. */
bool tracee_look(struct tracee *tracee, const struct target *target);
/* Refreshes the thread's state. False, and it is marked, if it is gone or has no stack. */
bool tracee_read_state(struct tracee *tracee, const struct target *target);
void tracee_mark_ended(struct tracee *tracee);

/* Seizes and interrupts it. Returns 0, or errno. */
int tracee_request_stop(struct tracee *tracee, const struct target *target);
/*
 * Waits for the stop, then reads the registers. False if the thread has ended, or if it has not
 * stopped by the deadline or cannot stop because it sleeps uninterruptibly.
 */
bool tracee_await_stop(struct tracee *tracee, const struct target *target, int64_t deadline);
/* Returns for how long it was held. One that never stopped is freed by the tracer's exit. */
int64_t tracee_release(struct tracee *tracee, const struct target *target);
/* Reaps it if it has died while seized. Safe in a signal handler. */
void tracee_reap_if_dead(const struct tracee *tracee);
