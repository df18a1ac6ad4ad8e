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
    bool running;         /* a process that the task wants to write to, some thread of which runs */
};

/* Bytes of the target that name the holder. While they stay the same, so does the holder. */
struct evidence {
    uint64_t address;
    uint64_t value;
    size_t size; /* at most 8; 0 if there are none */
};

/* What can end a wait, apart from the holders that it names. */
enum wait_end {
    BY_TIMEOUT = 1,
    BY_OTHER_EVENT = 2,     /* that it is known to wait for too, as in a poll */
    BY_SIGNAL = 4,          /* a handler may do what it waits for */
    BY_UNNAMED_TASK = 8,    /* its holders are a guess, or something about it cannot be seen */
    BY_OUTSIDER = 16,       /* a process that it does not name. Set until that is ruled out. */
    BY_STRAY_UNLOCK = 32,   /* the lock does not check its owner, so any thread may unlock it */
    BY_STRAY_OUTSIDER = 64, /* and so may a signal handler or another process */
};

enum wait_trait {
    WAIT_STALLED = 1, /* it cannot finish what it has begun, although this is no lock */
    WAIT_IDLE = 2,    /* it is how the task waits for work */
    WAIT_POLLS = 4,   /* the task wakes now and then, only to wait again */
    WAIT_ASKS =
        8, /* another side must answer, or take what it sends, and may rightly never do so */
    /* These are not stored. */
    WAIT_GLOBAL = 16,    /* an interpreter's lock, which all its threads need */
    WAIT_UNCLAIMED = 32, /* a lock without an owner, which no task can have taken */
    WAIT_BEHIND_READERS = 64,
    WAIT_DEAF = 128,    /* none of the descriptors that it watches is a client's or a listener */
    WAIT_IS_LONG = 256, /* a sleep that has LONG_SLEEP or more to go, or behind it */
};

/* A job that sleeps for less than this is merely slow. */
#define LONG_SLEEP (10 * SECOND)

/* The relation to a task that does not have the lock either, but is first in line for it. */
#define QUEUED_BEHIND "queued behind"

/* The kind of wait of a function that is suspended on no stack. */
#define AWAIT_KIND "await"

struct wait {
    const char *kind; /* a label: "mutex", "chan send"…; "syscall" where no more is known */
    enum wait_class class;
    /*
     * Its sentence, in which {kind}, {object}, {call} and {detail} stand for those members, and
     * {name} for the object or else the address. A part in [] is left out if its member is NULL.
     */
    const char *words;
    unsigned traits;
    unsigned ended_by;
    const char *object;  /* the lock's name, a path, a socket's ends; or NULL */
    uint64_t address;    /* of the lock, or 0 */
    const char *syscall; /* or NULL */
    const char *detail;
    const char *preface, *remarks; /* go before and after its words; or NULL */
    const char *description; /* made of all those by wait_word: "in read(fd 3 = pipe, 6 bytes)" */
    struct holder *holders;  /* any one of them may be enough to end the wait */
    size_t holder_count;
    const char *peer;     /* the server that it waits for, as in "TCP to 10.0.0.1:80"; or NULL */
    const char *relation; /* of the holders to it, as in "served by"; or NULL */
    int descriptor;       /* that a fiber waits to use, for the diagnosis to name; or 0 */
    int64_t unanswered;   /* for how long its request has had no answer; or 0 */
    int64_t silent;       /* for how long no data has passed to or from `peer`; or 0. Not stored. */
    struct evidence evidence;
};

static inline void wait_set(struct wait *wait, enum wait_class class, const char *kind,
                            const char *words)
{
    wait->class = class;
    wait->kind = kind;
    wait->words = words;
}

/* Adds to ended_by, if the condition holds. */
static inline void wait_may_end(struct wait *wait, enum wait_end by, bool condition)
{
    wait->ended_by |= condition ? by : 0;
}

/* Adds to the traits, if the condition holds. */
static inline void wait_mark(struct wait *wait, enum wait_trait trait, bool condition)
{
    wait->traits |= condition ? trait : 0;
}

static inline bool wait_has(const struct wait *wait, enum wait_trait trait)
{
    return wait->traits & trait;
}

static inline bool wait_ends_by(const struct wait *wait, enum wait_end by)
{
    return wait->ended_by & by;
}

static inline bool wait_is_timed(const struct wait *wait)
{
    return wait->ended_by & BY_TIMEOUT;
}

/* Its holders were read, and no other task has the right to end it. */
bool wait_is_certain(const struct wait *wait);
/* Only the threads of its own process can end it. */
bool wait_is_sealed(const struct wait *wait);

/* Appends to its remarks. */
void wait_remark(struct arena *arena, struct wait *wait, const char *format, ...) PRINTF_LIKE(3, 4);
/* Sets the description, which it shares with `earlier` if that is not NULL and would be the same.
 */
void wait_word(struct arena *arena, struct wait *wait, const struct wait *earlier);
/* The same from nothing but what a stored report has. */
void wait_word_plainly(struct arena *arena, struct wait *wait);

/* For a wait that comes with a label alone: from a registry, a plug-in or an old stored report. */
enum wait_class wait_class_of_label(const char *kind);

/* The words of the JSON report, indexed by the enum. The list ends with NULL. */
extern const char *const wait_class_names[];
