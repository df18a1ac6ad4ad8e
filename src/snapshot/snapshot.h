/* A process at one instant, as plain data. */
#pragma once

#include "snapshot/copied_bytes.h"
#include "snapshot/maps.h"

/* The bytes copied around each futex word that a thread waits on, where they are mapped. */
#define FUTEX_WINDOW_BEFORE 32
#define FUTEX_WINDOW_AFTER 64

enum thread_state {
    THREAD_RUNNING,
    THREAD_SLEEPING,
    THREAD_UNINTERRUPTIBLE,
    THREAD_STOPPED,
    THREAD_FROZEN, /* by its cgroup */
    THREAD_ZOMBIE,
    THREAD_STATE_UNKNOWN,
};

/* Whether it is kept from running by someone else, whatever call it seems to be in. */
static inline bool thread_is_halted(enum thread_state state)
{
    return state == THREAD_STOPPED || state == THREAD_FROZEN;
}

/* If both are unchanged, a thread has not run. */
struct thread_counters {
    bool known;
    uint64_t cpu_ns;
    uint64_t switches;
    /* Only for a thread that was running: these tell work from spinning. */
    bool has_work;
    uint64_t sleeps;
    uint64_t io_bytes;
    uint64_t system_ns;
};

/* How a thread's registers were got, or why they were not. */
enum thread_capture {
    CAPTURE_NOT_REACHED, /* the deadline came first */
    CAPTURE_STOPPED,     /* by ptrace: all registers */
    CAPTURE_SAVED,       /* in a core file: all registers */
    CAPTURE_SAMPLED,     /* by a perf event: all registers */
    CAPTURE_IN_PLACE,    /* from /proc: sp, pc and the system call's arguments */
    CAPTURE_RUNNING,     /* it was on a CPU, and could be neither sampled nor stopped */
    CAPTURE_NO_STACK,    /* a zombie, or a worker that lives in the kernel */
    CAPTURE_ENDED,       /* it ended during the dump; such threads are not in a snapshot */
};

/* A runtime's record of a thread, as it was while the thread stood still. */
struct thread_mark {
    const char *runtime; /* NULL in a mark that is not used */
    uint64_t key;
    uint64_t fingerprint;
    uint64_t holders; /* a hash of whom it waits for */
};

/* A thread may be in several runtimes, or in several interpreters of one. */
#define THREAD_MARKS 3

struct thread {
    pid_t tid;
    pid_t inner_tid; /* as the process itself sees it, or 0 if that cannot be told */
    char name[64];
    enum thread_state state; /* before the stop */
    enum thread_capture capture;
    bool consistent;      /* its reading is true of the instant, and not only of some other time */
    bool stack_truncated; /* the stack's top was not known, and the copy ends at a limit */
    bool has_rested;      /* since an earlier capture, so nothing of it was read */
    bool kernel_worker;   /* such as io_uring's: it has no user stack */
    bool lacks_registers; /* it was read in place, and its walk needs more than that gives */
    uint32_t blocked_signals; /* bit n-1 for signal n, without the real-time ones */
    pid_t tracer;             /* another debugger that holds it, or 0 */
    struct registers registers;
    uint64_t thread_pointer; /* 0 if not known */
    struct syscall syscall;  /* what it sleeps in; never restart_syscall if the original is known */
    struct span stack;       /* from just below sp upwards; also in the snapshot's bytes */
    bool has_asleep;
    int64_t asleep;    /* for at least this long it has not run */
    bool stands_still; /* only during the capture: what is copied of it now fits its registers */
    struct thread_mark marks[THREAD_MARKS];
    struct thread_counters when_read; /* in place */
    struct thread_counters before;
    struct thread_counters after;
    const char
        *kernel_stack; /* function names, one a line, of an uninterruptible thread; or NULL */
};

static inline bool thread_has_registers(const struct thread *thread)
{
    return thread->capture == CAPTURE_STOPPED || thread->capture == CAPTURE_SAVED ||
           thread->capture == CAPTURE_SAMPLED || thread->capture == CAPTURE_IN_PLACE;
}

/* Whether only its full registers can tell which call the thread was halted in. */
static inline bool halt_hides_call(const struct arch *arch, const struct thread *thread)
{
    return arch->recover_syscall && thread_is_halted(thread->state);
}

/* A thread of which only the ID is known. */
static inline struct thread unread_thread(pid_t tid)
{
    return (struct thread){.tid = tid, .state = THREAD_STATE_UNKNOWN, .syscall.number = NO_SYSCALL};
}

struct pause {
    int64_t world;        /* the longest time for which the active threads were held */
    int64_t longest_hold; /* the longest time for which any one thread was */
    int64_t total;        /* of all holds of all threads */
    uint64_t stops;       /* their number */
};

static inline void pause_add(struct pause *sum, struct pause more)
{
    *sum = (struct pause){MAX(sum->world, more.world), MAX(sum->longest_hold, more.longest_hold),
                          sum->total + more.total, sum->stops + more.stops};
}

struct snapshot {
    const struct arch *arch;
    int64_t time; /* on the real-time clock */
    struct pause pause;
    uint64_t main_stack;     /* an address in it, since a core's mappings have no names; or 0 */
    const char *tracer_name; /* of another debugger that holds some thread, or NULL */
    bool runtimes_copied;    /* the runtimes' walks ran to their ends in the stop */
    bool copied_ahead;       /* they ran before the stop, except for the threads that were held */
    bool may_stop_again;     /* for registers that a walk lacks */
    VECTOR(struct thread) threads; /* the leader first, then by tid */
    struct maps maps;              /* the code mappings are those of the instant */
    struct copied_bytes bytes;
    struct arena arena;
    void *storage; /* the mapping behind `bytes` */
    size_t storage_size;
};

void snapshot_init(struct snapshot *snapshot, const struct arch *arch);
void snapshot_sort_threads(struct snapshot *snapshot, pid_t leader);
/* Whether no thread can have changed memory while it was copied. */
bool snapshot_stood_still(const struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);
