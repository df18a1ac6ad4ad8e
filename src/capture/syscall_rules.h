/* What a ptrace stop does to a thread that sleeps in a system call. */
#pragma once

#include "snapshot/copier.h"
#include "target/target.h"

enum stop_effect {
    STOP_HARMLESS, /* the kernel resumes the call as if nothing had happened */
    /* It ends with EINTR or restarts its timeout, but has done nothing yet and can be made again.
     */
    STOP_RESTARTS,
    STOP_DISTURBS, /* it may end half done or lose its place in a queue; or we do not know */
};

enum stop_effect effect_of_stop(const struct target *target, const struct syscall *call);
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
/* False for the waits of condition variables and semaphores, which nobody holds. */
bool futex_may_have_owner(const struct syscall *call);
