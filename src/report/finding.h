/* A conclusion at the top of a report. Its arrays are in the report's arena. */
#pragma once

#include "base/text.h"
#include "tasks/observations.h"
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
    FINDING_POOL_EXHAUSTED,
    FINDING_ABANDONED_WAIT,
    FINDING_RUNTIME_STALL,
    FINDING_EXIT_BLOCKED,
    FINDING_UNKNOWN, /* in a report that a later release has stored */
};

/* Tasks that are no threads wait in vain, or it is not proven that they do. */
#define HOLDS_UP_WORK "work"
/* It is a leak, or may be meant. */
#define HOLDS_UP_NOTHING "nothing"

#define STALL_COLLECTION "collection"
#define STALL_SUSPENSION "suspension"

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
    const char *evidence;     /* a sentence with no names in it; or NULL */
    const char *holds_up;     /* one of those above; NULL if a thread is hung by it */
    const char *stall;        /* for "runtime_stall": one of those above */
    struct pool *pool;        /* for "pool_exhausted"; else NULL */
    unsigned order;           /* not stored: among its like, a cause comes before its effects */
    bool rests_on_standstill; /* not stored: no thread of its process can go on */
};

/* A task that tells which process it is about, or NULL. */
static inline const struct task_ref *finding_first_task(const struct finding *finding)
{
    return finding->task_count ? finding->tasks : finding->blocked_count ? finding->blocked : NULL;
}

static inline bool finding_is_harmless(const struct finding *finding)
{
    return same_string(finding->holds_up, HOLDS_UP_NOTHING);
}
