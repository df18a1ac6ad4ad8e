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

bool hears_from_children(const struct target *target, const struct tracee *tracee, uint32_t ignored)
{
    char children[8];
    return (ignored & SIGNAL_BIT(SIGCHLD)) &&
           (!proc_read_short(target->task_dir, tracee->thread->tid, "children", children,
                             sizeof(children)) ||
            children[0]);
}

bool receives_signals(const struct target *target, const struct tracee *tracee, uint32_t ignored)
{
    return tracee->is_leader ? ignored != 0 : hears_from_children(target, tracee, ignored);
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

bool find_shields(struct tracer *tracer, const struct tracee *traced, struct tracees *shields)
{
    const struct target *target = tracer->target;
    uint32_t ignored = ignored_signals(target);
    if (!receives_signals(target, traced, ignored))
        return true;
    bool is_filtered = has_own_filter(target),
         is_rare = !hears_from_children(target, traced, ignored);
    EACH_TRACEE (other, tracer) {
        const struct thread *thread = other->thread;
        if (other == traced || other->role == ROLE_STOP || other->role == ROLE_NONE ||
            (is_rare && other->was_in_own_code) || !(ignored & ~thread->blocked_signals) ||
            thread_is_halted(thread->state))
            continue;
        enum wake_effect effect =
            thread->state == THREAD_RUNNING
                ? WAKE_DISTURBS
                : effect_of_waking(target, &tracer->lender, &thread->syscall, is_filtered);
        if (effect == WAKE_REPAIRABLE && other->role != ROLE_RUNNING && !other->unstoppable)
            vector_push(&shields->list, other);
        else if (effect != WAKE_UNNOTICED)
            return false;
    }
    return true;
}
