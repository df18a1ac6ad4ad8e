#include "cli/run/signals.h"

#include <signal.h>
#include <sys/prctl.h>

static sigset_t caught_signals(void)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,  SIGUSR2, SIGALRM,
                                  SIGTERM, SIGCHLD, SIGCONT, SIGTSTP, SIGWINCH, SIGPWR};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

int signals_catch(void)
{
    sigset_t set = caught_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

void signals_release(int fd)
{
    struct signalfd_siginfo signal;
    while (read(fd, &signal, sizeof(signal)) > 0)
        continue;
    close(fd);
    sigset_t set = caught_signals();
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

void signals_pass_on(const struct signalfd_siginfo *signal, pid_t command)
{
    int number = (int)signal->ssi_signo;
    // A terminal signals the whole group, except that a hangup goes to the session's leader alone.
    bool from_terminal = signal->ssi_code == SI_KERNEL && number != SIGALRM &&
                         !((number == SIGHUP || number == SIGCONT) && getsid(0) == getpid());
    if ((pid_t)signal->ssi_pid == command || (from_terminal && getpgid(command) == getpgrp()))
        return;
    if (signal->ssi_code == SI_QUEUE)
        sigqueue(command, number, (union sigval){.sival_ptr = (void *)(uintptr_t)signal->ssi_ptr});
    else
        kill(command, number);
}

bool signals_asks_to_end(int number)
{
    struct sigaction action;
    return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
           sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

void signals_suffer(int number)
{
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, number);
    // Our core file would replace the command's.
    bool dumpable = prctl(PR_GET_DUMPABLE) == 1;
    prctl(PR_SET_DUMPABLE, 0);
    sighandler_t handler = signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, &before);
    raise(number);
    sigprocmask(SIG_SETMASK, &before, NULL);
    signal(number, handler);
    prctl(PR_SET_DUMPABLE, dumpable);
}
