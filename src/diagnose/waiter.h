/* A blocked thread, with all that is needed to find its holders and to check on it later. */
#pragma once

#include "arch/syscalls.h"
#include "diagnose/holders/hints.h"
#include "report/report.h"

/* A kernel flag in proc_stat. */
#define FORKED_WITHOUT_EXEC 0x40U

enum need_kind {
    NEED_WRITER,      /* of a pipe or FIFO */
    NEED_READER,      /* of a pipe or FIFO */
    NEED_SOCKET_PEER, /* whoever has the socket with this inode */
    NEED_FILE_UNLOCK,
    NEED_FUSE_SERVER,
    NEED_PTY_MASTER,
    NEED_PROCESS, /* with this ID, as we see it */
    NEED_CHILD,
    NEED_VFORK_CHILD,
    NEED_SHARED_OWNER, /* of a lock in shared memory */
};

enum lock_family { LOCK_FLOCK, LOCK_POSIX, LOCK_OFD };

struct file_lock {
    enum lock_family family;
    bool exclusive;
    int64_t first; /* byte */
    int64_t last;
};

/* What a wait needs from a process that is not known yet. */
struct need {
    enum need_kind kind;
    int fd;       /* the waiter's own, for the kinds that go through one */
    dev_t device; /* 0 for a pipe or a socket */
    uint64_t inode;
    pid_t id; /* as the waiter sees it: the lock's owner, or the child as waitpid takes it */
    struct file_lock lock;
    const char *hint; /* a part of a FUSE server's command line, or the name of shared memory */
};

/* For a need that others meet with a descriptor, where the waiter has none. */
#define NO_OWN_FD INT32_MAX

/* What the signal handlers of a process can do, at most. */
enum signal_reach {
    SIGNALS_DO_NOTHING,
    SIGNALS_ARE_CAUGHT, /* apart from faults; a handler could use a descriptor */
    SIGNALS_BRING_WORK, /* a handler may do more than end the program or reap, or there is a timer
                         */
};

struct waiter {
    int process; /* indexes into the report */
    int thread;
    struct wait *wait;
    struct syscall syscall;
    const struct syscall_info *call;
    uint64_t sp;
    bool hides_call;          /* it is halted, on a machine whose kernel then shows no call */
    const struct need *needs; /* meeting any one ends the wait. In the report's arena. */
    size_t need_count;
    enum signal_reach signals;
};

struct waiters {
    VECTOR(struct waiter) list; /* by process, then by thread */
    struct hash_map in_handler; /* thread ID -> sp, for any thread in a signal handler */
    struct hash_map going_on;   /* the IDs of processes with a live thread that nobody holds up */
    struct holder_hints *hints; /* or NULL */
};
