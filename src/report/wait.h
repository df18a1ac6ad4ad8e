/* The part of a report that says why: findings, and holders in words. All arrays are in the
 * report's arena. */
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

struct finding {
    const char *kind; /* "deadlock", "pileup"…: see the schema */
    bool certain;
    const char *summary;
    struct task_ref *tasks; /* the cause */
    size_t task_count;
    struct task_ref *blocked; /* those that queue behind it */
    size_t blocked_count;
    int64_t duration;         /* it has lasted at least this long; or 0 */
    const char *motion;       /* for "stuck": "still", "spinning" or "retrying". Else NULL. */
    bool rests_on_standstill; /* not stored: no thread of its process can go on */
};

/* "4244", "fiber 7" or "process 4250 (cat)", as a task of the process `pid` would put it. */
void holder_describe(struct text *text, const struct holder *holder, pid_t pid);
/* Adds what follows the description, such as ", held by 4244"; or nothing. Not escaped. */
void wait_describe_holders(struct text *text, const struct wait *wait, pid_t pid);
