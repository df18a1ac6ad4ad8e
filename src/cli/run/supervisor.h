/* Runs a command until it ends or counts as hung. */
#pragma once

#include "cli/run/relay.h"
#include <sys/signalfd.h>

/* As timeout(1) has them. */
enum run_status {
    RUN_HUNG = 124,
    RUN_FAILED = 125,
    RUN_CANNOT_EXECUTE = 126,
    RUN_NOT_FOUND = 127,
};

struct supervisor {
    char **command;
    int64_t hang_after; /* or 0 */
    int64_t silent_for; /* or 0 */

    int signals;
    struct relay relay;
    pid_t pid;                           /* of the latest run */
    int wait_status;                     /* of the latest run, unless it hung */
    struct signalfd_siginfo termination; /* a SIGTERM that the command has yet to get */
    bool asked_to_end;                   /* by a signal, which the command has had too */
};

enum outcome {
    OUTCOME_ENDED,
    OUTCOME_NOT_STARTED,
    OUTCOME_TOO_LONG,
    OUTCOME_SILENT,
    OUTCOME_TERMINATED
};

/* The first three fields are set, and the rest is zeros. */
MUST_CHECK struct error *supervisor_open(struct supervisor *supervisor);
/* One run. A command that hangs is left as it is. Time spent suspended does not count. */
enum outcome supervisor_run(struct supervisor *supervisor);
/* After any outcome but the first two: passes on the SIGTERM, or else waits on without limits. */
enum outcome supervisor_resume(struct supervisor *supervisor);
/* Delivers the last output, until the deadline. */
void supervisor_close(struct supervisor *supervisor, int64_t deadline);
