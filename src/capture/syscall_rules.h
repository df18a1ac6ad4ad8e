/* What a ptrace stop, or a signal that is then ignored, does to a thread that sleeps in a system
 * call. */
#pragma once

#include "snapshot/copier.h"
#include "target/socket_option.h"

enum wake_effect {
    WAKE_UNNOTICED,  /* the kernel resumes the call as if nothing had happened */
    WAKE_REPAIRABLE, /* it ends with EINTR, but a tracer can have it made again exactly */
    WAKE_DISTURBS,   /* it may end half done, early, late or fatally; or we do not know */
};

/* `is_filtered`: a seccomp filter may forbid restart_syscall, through which some calls resume. */
enum wake_effect effect_of_waking(const struct target *target, struct socket_lender *lender,
                                  const struct syscall *call, bool is_filtered);
/* Whether a stopped thread's result shows that it was asleep in its call. */
bool was_interrupted(int64_t syscall_result);
/* Whether the call can be made again after it has failed with EINTR. */
bool may_restart_after_eintr(const struct arch *arch, const struct syscall *call);

/*
 * Completes a state on an architecture whose registers do not name the call. `seen` is what /proc
 * last said of the thread, or NULL. The call is left out if an argument is lost.
 */
void recover_syscall(const struct target *target, const struct syscall *seen,
                     struct cpu_state *cpu);

/* Replaces restart_syscall with the call that it continues, where that can be told. */
void resolve_restart(const struct target *target, pid_t tid, struct syscall *call);
bool is_restart(const struct arch *arch, const struct syscall *call);

/* The window around the futex word that the call waits on, if it does. */
bool futex_window(const struct arch *arch, const struct syscall *call,
                  struct address_range *window);
