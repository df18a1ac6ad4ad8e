/* The part of a report that says why: waits and findings. All arrays are in the report's arena. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

/* Who can end a wait. */
struct holder {
    pid_t pid;
    pid_t tid;           /* or 0: a fiber, or a thread that has exited and left no ID */
    const char *fiber;   /* its id, or NULL */
    const char *command; /* the process's name, if it is another process */
    bool exited;         /* or did not come along through a fork */
    bool any_thread; /* the whole process holds it, as with a descriptor; tid is its main thread */
    bool stopped;    /* a process outside the report, which is stopped */
    bool uninterruptible; /* a process outside the report, whose one thread is in D state */
};

struct report_wait {
    const char *kind;        /* "mutex", "pipe"…; "syscall" where no more is known */
    const char *object;      /* the lock's name, a path, a socket's ends; or NULL */
    uint64_t address;        /* of the lock, or 0 */
    const char *syscall;     /* or NULL */
    const char *description; /* in words, without the holders: "in read(fd 3 = pipe, 6 bytes)" */
    bool timed;
    bool certain; /* the holders were read, not inferred, and nobody else can end the wait */
    struct holder *holders; /* any one of them may be enough to end the wait */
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

/*
 * Whether the wait is for something that its holder must give up, rather than for an event. Each
 * runtime has its own words for the kinds.
 */
static inline bool wait_is_for_lock(const struct report_wait *wait)
{
    return wait->kind && (ends_with(wait->kind, "lock") || ends_with(wait->kind, "Lock") ||
                          ends_with(wait->kind, "mutex") || ends_with(wait->kind, "Mutex") ||
                          same_string(wait->kind, "malloc_arena"));
}

/* "4244", "fiber 7" or "process 4250 (cat)", as a task of the process `pid` would put it. */
void holder_describe(struct text *text, const struct holder *holder, pid_t pid);
/* Adds what follows the description, such as ", held by 4244"; or nothing. Not escaped. */
void wait_describe_holders(struct text *text, const struct report_wait *wait, pid_t pid);
