/* A conclusion at the top of a report. Its arrays are in the report's arena. */
#pragma once

#include "base/text.h"
#include "tasks/wait.h"

#include <sys/types.h>

struct task_ref {
    int process; /* an index into the report's processes */
    pid_t pid;
    pid_t tid;         /* or 0 */
    const char *fiber; /* its id, or NULL */
};

/* Each has a row in finding_types.c. */
enum finding_kind {
    FINDING_DEADLOCK,
    FINDING_ABANDONED_LOCK,
    FINDING_SUSPENDED_HOLDER,
    FINDING_PILEUP,
    FINDING_CHAIN,
    FINDING_STUCK,
    FINDING_UNKNOWN, /* in a report that a later release has stored */
};

struct finding {
    enum finding_kind kind;
    const char *name; /* of its kind, as the JSON has it */
    bool certain;
    const char *summary;
    struct task_ref *tasks; /* the cause */
    size_t task_count;
    struct task_ref *blocked; /* those that queue behind it */
    size_t blocked_count;
    int64_t duration;         /* it has lasted at least this long; or 0 */
    const char *motion;       /* for "stuck": "still", "spinning", "retrying" or "awake" */
    const char *evidence;     /* for "stuck": a sentence with no names in it; or NULL */
    bool rests_on_standstill; /* not stored: no thread of its process can go on */
};
