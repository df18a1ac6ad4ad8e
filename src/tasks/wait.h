/* What a task waits for, and who can end the wait. */
#pragma once

#include "base/arena.h"

#include <sys/types.h>

enum wait_class {
    WAIT_EVENT, /* anyone may bring it about */
    WAIT_LOCK,  /* its holder must give it up */
    WAIT_TASK,  /* another task or process must end */
    WAIT_PEER,  /* whoever has the other end of a descriptor must use it */
    WAIT_TIME,
    WAIT_CLASS_UNKNOWN, /* only while a stored report is read */
};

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

/* Bytes of the target that name the holder. While they stay the same, so does the holder. */
struct evidence {
    uint64_t address;
    uint64_t value;
    size_t size; /* at most 8; 0 if there are none */
};

struct wait {
    const char *kind;    /* a label: "mutex", "chan send"…; "syscall" where no more is known */
    const char *object;  /* the lock's name, a path, a socket's ends; or NULL */
    uint64_t address;    /* of the lock, or 0 */
    const char *syscall; /* or NULL */
    const char *description; /* in words, without the holders: "in read(fd 3 = pipe, 6 bytes)" */
    struct holder *holders;  /* any one of them may be enough to end the wait */
    size_t holder_count;
    const char *relation; /* of the holders to it, as in "served by"; or NULL */
    enum wait_class class;
    bool timed;
    bool certain; /* the holders were read, not inferred, and nobody else can end the wait */
    bool stalled; /* it cannot finish what it has begun, although this is no lock */
    bool is_idle; /* it is how the task waits for work */
    bool polls;   /* the task wakes now and then, only to wait again */

    /* For the diagnosis alone, and not stored. */
    bool has_other_ends; /* its holders are only some of what can end it */
    bool is_global;      /* an interpreter's lock, which all its threads need */
    bool none_holds;     /* a lock without an owner, which no task of the process can have taken */
    int descriptor;      /* that a fiber waits to use, for the diagnosis to name; or 0 */
    bool is_sealed;      /* only a thread of its process can end it: no timeout, signal or peer */
    bool unchecked_unlock; /* any thread may unlock it, and nothing shows that none will */
    struct evidence evidence;
};

static inline void wait_set_kind(struct wait *wait, enum wait_class class, const char *kind)
{
    wait->class = class;
    wait->kind = kind;
}

/* For a wait that comes with a label alone: from a registry, a plug-in or an old stored report. */
enum wait_class wait_class_of_label(const char *kind);
/* "waiting for mutex index_lock" or "waiting on chan send", in arena. */
const char *wait_plain_description(struct arena *arena, const struct wait *wait);

/* The words of the JSON report, indexed by the enum. The list ends with NULL. */
extern const char *const wait_class_names[];
