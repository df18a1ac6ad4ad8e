#include "cli/run/supervisor.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/messages.h"
#include "cli/run/descendants.h"
#include "cli/run/signals.h"
#include "cli/startup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* A suspension is noticed only afterwards. It began at most this long after the last look. */
#define LONGEST_WAIT (250 * MILLISECOND)

struct error *supervisor_open(struct supervisor *supervisor)
{
    supervisor->signals = signals_catch();
    if (supervisor->signals < 0)
        return error_os(errno, "catch signals for the command");
    struct error *error = descendants_adopt();
    return error || !supervisor->silent_for ? error : relay_open(&supervisor->relay);
}

void supervisor_close(struct supervisor *supervisor, int64_t deadline)
{
    signals_release(supervisor->signals);
    relay_close(&supervisor->relay, deadline);
}

/* In the child. If it fails, it writes errno to failure_pipe. */
static void become_command(const struct supervisor *supervisor, pid_t parent, int failure_pipe)
{
    // SIGKILL is the one signal that could not be passed on otherwise.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent)
        _exit(RUN_FAILED);
    relay_attach(&supervisor->relay);
    startup_restore();
    execvp(supervisor->command[0], supervisor->command);
    int os_code = errno;
    file_write_all(failure_pipe, &os_code, sizeof(os_code));
    _exit(RUN_FAILED);
}

static enum outcome not_started(struct supervisor *supervisor, int os_code, enum run_status status)
{
    print_message("cannot run %s: %s; check %s", supervisor->command[0], strerror(os_code),
                  status == RUN_NOT_FOUND        ? "its name and PATH"
                  : status == RUN_CANNOT_EXECUTE ? "that it is an executable file"
                                                 : "the limits on processes and descriptors");
    supervisor->wait_status = W_EXITCODE(status, 0);
    return OUTCOME_NOT_STARTED;
}

/* True if we have been suspended. */
static bool handle_signals(struct supervisor *supervisor)
{
    bool resumed = false;
    struct signalfd_siginfo signal;
    while (read(supervisor->signals, &signal, sizeof(signal)) > 0) {
        int number = (int)signal.ssi_signo;
        if (number == SIGWINCH && relay_resize(&supervisor->relay))
            kill(supervisor->pid, SIGWINCH);
        else if (number == SIGTERM && !supervisor->asked_to_end && signals_asks_to_end(number) &&
                 (pid_t)signal.ssi_pid != supervisor->pid)
            supervisor->termination = signal;
        else if (number != SIGCHLD)
            signals_pass_on(&signal, supervisor->pid);
        if (number == SIGTSTP)
            signals_suffer(SIGTSTP);
        resumed |= number == SIGCONT;
        supervisor->asked_to_end |= signals_asks_to_end(number);
    }
    return resumed;
}

static int64_t time_left(int64_t limit, int64_t spent)
{
    return limit ? limit - spent : INT64_MAX;
}

static enum outcome await_outcome(struct supervisor *supervisor)
{
    int64_t running = 0, silent = 0;
    for (int64_t last_look = clock_now();;) {
        int64_t left = MIN(time_left(supervisor->hang_after, running),
                           time_left(supervisor->silent_for, silent));
        struct timespec timeout = to_timespec(MAX(0, MIN(left, LONGEST_WAIT)));
        struct pollfd waits[RELAY_CHANNELS + 1];
        relay_prepare(&supervisor->relay, waits);
        waits[RELAY_CHANNELS] = (struct pollfd){supervisor->signals, POLLIN, 0};
        ppoll(waits, ARRAY_SIZE(waits), &timeout, NULL);

        bool wrote = relay_move(&supervisor->relay, waits);
        int64_t now = clock_now(), passed = now - last_look;
        last_look = now;
        if (handle_signals(supervisor)) {
            passed = 0;
            last_look = clock_now();
        }
        running += passed;
        silent = wrote ? 0 : silent + passed;

        if (descendants_reap(supervisor->pid, &supervisor->wait_status))
            return OUTCOME_ENDED;
        if (supervisor->termination.ssi_signo)
            return OUTCOME_TERMINATED;
        if (time_left(supervisor->hang_after, running) <= 0)
            return OUTCOME_TOO_LONG;
        if (time_left(supervisor->silent_for, silent) <= 0)
            return OUTCOME_SILENT;
    }
}

enum outcome supervisor_run(struct supervisor *supervisor)
{
    int failure_pipe[2];
    if (pipe2(failure_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return not_started(supervisor, errno, RUN_FAILED);
    AUTO_CLOSE int failure = failure_pipe[0];
    pid_t parent = getpid();
    supervisor->pid = fork();
    if (supervisor->pid == 0)
        become_command(supervisor, parent, failure_pipe[1]);
    int os_code = errno;
    close(failure_pipe[1]);
    if (supervisor->pid < 0)
        return not_started(supervisor, os_code, RUN_FAILED);

    // The pipe is read afterwards, since exec itself can hang.
    enum outcome outcome = await_outcome(supervisor);
    if (read(failure, &os_code, sizeof(os_code)) == sizeof(os_code))
        return not_started(supervisor, os_code,
                           os_code == ENOENT ? RUN_NOT_FOUND : RUN_CANNOT_EXECUTE);
    return outcome;
}

enum outcome supervisor_resume(struct supervisor *supervisor)
{
    int64_t hang_after = supervisor->hang_after, silent_for = supervisor->silent_for;
    // A command that ignores the signal can still hang.
    if (supervisor->termination.ssi_signo)
        signals_pass_on(&supervisor->termination, supervisor->pid);
    else
        supervisor->hang_after = supervisor->silent_for = 0;
    supervisor->termination.ssi_signo = 0;
    enum outcome outcome = await_outcome(supervisor);
    supervisor->hang_after = hang_after;
    supervisor->silent_for = silent_for;
    return outcome;
}
