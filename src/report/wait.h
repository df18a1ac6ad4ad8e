/* The part of a report that says why: waits and findings. All arrays are in the report's arena. */
#pragma once

#include "base/macros.h"

#include <sys/types.h>

/* Who can end a wait. */
struct holder {
    pid_t pid;
    pid_t tid;           /* or 0: a fiber, or any thread of the process */
    const char *fiber;   /* its id, or NULL */
    const char *command; /* the process's name, if it is another process */
    bool exited;
};

struct report_wait {
    const char *kind;        /* "mutex", "pipe"…; "syscall" where no more is known */
    const char *object;      /* the lock's name, a path, a socket's ends; or NULL */
    uint64_t address;        /* of the lock, or 0 */
    const char *syscall;     /* or NULL */
    const char *description; /* in words, without the holders: "in read(fd 3 = pipe, 6 bytes)" */
    bool timed;
    bool certain; /* the holders were read, not inferred, and nobody else can end the wait */
    struct holder *holders;
    size_t holder_count;
};

struct task_ref {
    int process; /* an index into the report's processes */
    pid_t pid;
    pid_t tid;         /* or 0 */
    const char *fiber; /* its id, or NULL */
};

struct finding {
    const char *kind; /* "deadlock", "abandoned_lock", "suspended_holder", "stuck" */
    bool certain;
    const char *summary;
    struct task_ref *tasks; /* the cause */
    size_t task_count;
    struct task_ref *blocked; /* those that queue behind it */
    size_t blocked_count;
    int64_t duration;   /* for "stuck": for at least this long. Else 0. */
    const char *motion; /* for "stuck": "still" or "spinning". Else NULL. */
};
