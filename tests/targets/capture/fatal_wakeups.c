/*
 * Sleepers that die, with the whole process, if they are woken. Some are to be sent a SIGTERM that
 * only their call's mask holds back. The others are under a seccomp filter that forbids
 * restart_syscall. Each sleeps under an alloca, so that its walk wants more registers.
 */
#include "harm.h"

#include <alloca.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

static volatile int amount = 1000;

static void forbid_restarts(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(rules[0]), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

FRAME static void *sleep_fatally(void *argument)
{
    const char *name = argument;
    int *word = memset(alloca(amount), 0, sizeof(*word));
    struct timespec hour = {3600, 0};
    sigset_t all;
    sigfillset(&all);
    if (strncmp(name, "masked", strlen("masked")) != 0)
        forbid_restarts();

    if (is(name, "masked_suspend"))
        syscall(SYS_rt_sigsuspend, &all, sizeof(long));
    else if (is(name, "masked_poll"))
        syscall(SYS_ppoll, NULL, 0, NULL, &all, sizeof(long));
    else if (is(name, "masked_select"))
        pselect(0, NULL, NULL, NULL, NULL, &all);
    else if (is(name, "masked_epoll"))
        epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, &all);
    else if (is(name, "sleep"))
        syscall(SYS_nanosleep, &hour, NULL);
    else if (is(name, "poll"))
        poll(NULL, 0, -1);
    else
        syscall(SYS_futex, word, FUTEX_WAIT, 0, &hour);
    harm++;
    return NULL;
}

int main(void)
{
    static char *const names[] = {"masked_suspend", "masked_poll", "masked_select", "masked_epoll",
                                  "sleep",          "poll",        "futex",         NULL};
    for (char *const *name = names; *name; name++)
        start_thread(*name, sleep_fatally, *name);
    answer_with_harm(NULL);
}
