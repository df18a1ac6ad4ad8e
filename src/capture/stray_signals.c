#include "capture/stray_signals.h"

#include "capture/syscall_rules.h"
#include "target/proc_root.h"

#include <signal.h>

#define SIGNAL_BIT(number) (1U << ((number)-1))

uint32_t ignored_signals(const struct target *target)
{
    struct proc_status status = {0};
    proc_read_status(target->task_dir, target->live_tid, &status);
    // The first process of a PID namespace ignores all that it does not catch.
    uint32_t by_default = target->identity.inner_pid <= 1
                              ? UINT32_MAX >> 1
                              : SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    // Two go to the thread that caused them. SIGCONT follows a stop, which has ended the calls.
    uint32_t harmless = SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ) | SIGNAL_BIT(SIGCONT) |
                        SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGKILL);
    return (uint32_t)(status.ignored_signals | (by_default & ~status.caught_signals)) & ~harmless;
}

bool receives_signals(const struct target *target, const struct tracee *tracee, uint32_t ignored)
{
    char children[8];
    if (tracee->is_leader)
        return ignored;
    return (ignored & SIGNAL_BIT(SIGCHLD)) &&
           (!proc_read_short(target->task_dir, tracee->thread->tid, "children", children,
                             sizeof(children)) ||
            children[0]);
}

/* The filter that a container gives to all its processes, and so to us, allows restart_syscall. */
static bool has_own_filter(const struct target *target)
{
    struct proc_status theirs = {0}, ours = {0};
    AUTO_CLOSE int proc = proc_root_open();
    proc_read_status(target->task_dir, target->live_tid, &theirs);
    proc_read_status(proc, getpid(), &ours);
    return theirs.seccomp_filters > ours.seccomp_filters;
}

/* One that has hardly run yet may be on its way into its first wait. */
static bool is_computing(const struct tracee *tracee)
{
    return tracee->role == ROLE_STOP && tracee->counters.cpu_ns > 2 * MILLISECOND;
}

struct exposure find_exposure(struct tracer *tracer, const struct tracee *traced, uint32_t ignored)
{
    struct exposure exposure = {0};
    bool is_filtered = has_own_filter(tracer->target);
    EACH_TRACEE (other, tracer) {
        const struct thread *thread = other->thread;
        if (other == traced || is_computing(other) || other->role == ROLE_NONE ||
            !(ignored & ~thread->blocked_signals) || thread_is_halted(thread->state))
            continue;
        enum wake_effect effect =
            thread->state == THREAD_RUNNING
                ? WAKE_DISTURBS
                : effect_of_waking(tracer->target, &tracer->lender, &thread->syscall, is_filtered);
        if (effect == WAKE_REPAIRABLE && other->role == ROLE_ASLEEP)
            vector_push(&exposure.shields.list, other);
        else if (effect != WAKE_UNNOTICED)
            exposure.is_open = true;
        if (exposure.is_open)
            break;
    }
    return exposure;
}
