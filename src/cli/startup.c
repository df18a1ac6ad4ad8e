#include "cli/startup.h"

#include "base/guard.h"
#include "base/macros.h"
#include "base/syscall_filter.h"
#include "cli/run/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const int changed_signals[] = {SIGCHLD, SIGPIPE, SIGXFSZ};

static struct {
    struct sigaction actions[ARRAY_SIZE(changed_signals)];
    sigset_t mask;
    struct rlimit descriptors;
} inherited;

/*
 * Otherwise the next file to be opened would receive the report. An O_PATH descriptor fails each
 * read and write as a closed one does.
 */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

void startup_prepare(void)
{
    fill_standard_descriptors();

    // A dump keeps descriptors open for each mapped file and for many threads.
    getrlimit(RLIMIT_NOFILE, &inherited.descriptors);
    rlim_t highest = inherited.descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){highest, highest});

    for (size_t i = 0; i < ARRAY_SIZE(changed_signals); i++) {
        struct sigaction action = {.sa_handler = changed_signals[i] == SIGCHLD ? SIG_DFL : SIG_IGN};
        sigaction(changed_signals[i], &action, &inherited.actions[i]);
    }

    // A watchdog may start us from a signal handler, or from a thread that blocks everything.
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, &inherited.mask);

    syscall_filter_probe();
}

void startup_restore(void)
{
    setrlimit(RLIMIT_NOFILE, &inherited.descriptors);
    for (size_t i = 0; i < ARRAY_SIZE(changed_signals); i++)
        sigaction(changed_signals[i], &inherited.actions[i], NULL);
    sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
}

void continue_in_worker(void)
{
    int status = guard_fork();
    if (status == IN_WORKER || status == NO_WORKER)
        return;
    if (WIFSIGNALED(status))
        signals_suffer(WTERMSIG(status));
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}
