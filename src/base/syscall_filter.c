#include "base/syscall_filter.h"

#include "base/macros.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Each of them fails, or does nothing, when all its arguments are -1. */
static const long optional_calls[] = {
    SYS_bpf,       SYS_close_range,       SYS_get_robust_list, SYS_getxattr,   SYS_kcmp,
    SYS_openat2,   SYS_perf_event_open,   SYS_pidfd_getfd,     SYS_pidfd_open, SYS_process_vm_readv,
    SYS_ptrace,    SYS_sched_setaffinity, SYS_sched_setattr,   SYS_setgroups,  SYS_setns,
    SYS_setresgid, SYS_setresuid,         SYS_socket,
};

static bool is_fatal[ARRAY_SIZE(optional_calls)];

static _Noreturn void try_calls(volatile size_t *next)
{
    // Its death must leave no core file.
    prctl(PR_SET_DUMPABLE, 0);
    for (; *next < ARRAY_SIZE(optional_calls); ++*next)
        syscall(optional_calls[*next], -1L, -1L, -1L, -1L, -1L, -1L);
    _exit(0);
}

void syscall_filter_probe(void)
{
    if (prctl(PR_GET_SECCOMP) <= 0)
        return;
    volatile size_t *next =
        mmap(NULL, sizeof(*next), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (next == MAP_FAILED)
        return;
    while (*next < ARRAY_SIZE(optional_calls)) {
        pid_t child = fork();
        if (child == 0)
            try_calls(next);
        // Whoever has suspended the child may not know to resume it.
        int status = 0;
        while (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED)) == child &&
               WIFSTOPPED(status))
            kill(child, SIGCONT);
        if (*next < ARRAY_SIZE(optional_calls))
            is_fatal[(*next)++] = true;
    }
    munmap((void *)next, sizeof(*next));
}

bool syscall_is_fatal(long number)
{
    for (size_t i = 0; i < ARRAY_SIZE(optional_calls); i++)
        if (optional_calls[i] == number)
            return is_fatal[i];
    return false;
}
