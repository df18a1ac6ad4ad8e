/*
 * The result as plain data, field for field the JSON of schema/report.schema.json. It refers to
 * nothing but its own arena and static strings. A string that is not known is NULL.
 */
#pragma once

#include "base/warnings.h"
#include "report/finding.h"
#include "report/profile.h"
#include "report/traffic.h"
#include "report/vitals.h"
#include "runtimes/runtime.h"
#include "snapshot/snapshot.h"

#define REPORT_SCHEMA 1
#define NO_MODULE (-1)

enum frame_role { FRAME_OWN, FRAME_LIBRARY, FRAME_RUNTIME, FRAME_LIBC };

struct report_frame {
    uint64_t pc;     /* 0 in a frame that a runtime supplied by name */
    uint64_t offset; /* the pc as a virtual address of its module */
    int module;      /* or NO_MODULE */
    unsigned line;   /* or 0 */
    unsigned column; /* or 0 */
    enum frame_via via;
    enum frame_role role; /* not stored: see frame_roles.h */
    const char *function;
    const char *symbol; /* the ELF symbol as it stands, on the frame that is not inlined */
    const char *file;
    const char *origin;   /* the runtime or mapping, for managed code and code in no module */
    const char *assembly; /* the managed library */
    bool inlined;
    bool exact_pc;
    bool signal_frame; /* the frames before it are a signal handler */
    bool plumbing;     /* a runtime's dispatch frame */
    /* This frame and the next repeat_frames - 1 stand repeat_times times in a row. Or both 0. */
    uint32_t repeat_frames;
    uint32_t repeat_times;
    uint64_t omitted; /* frames that --max-frames left out after this one, repeats counted */
};

struct report_stack {
    VECTOR(struct report_frame) frames; /* innermost first */
    enum stack_end end;
    bool has_own_frames; /* not stored: see frame_roles.h */
};

struct report_module {
    const char *path;
    const char *build_id;
    uint64_t base;
    bool deleted;
};

/* How a live thread's stack was got. */
enum thread_read { READ_IN_PLACE, READ_SAMPLED, READ_STOPPED, READ_UNKNOWN };

struct report_thread {
    pid_t tid;
    pid_t inner_tid; /* 0 outside a PID namespace */
    const char *name;
    const char *runtime;      /* that knows the thread, or NULL */
    const char *runtime_name; /* its name there, or NULL */
    const char *global_lock;  /* the interpreter's lock that it holds, such as "GIL"; or NULL */
    bool holds_up_loop;       /* it is in a task or a callback of its event loop */
    enum thread_state state;
    enum thread_read read;
    bool ptraced;
    bool consistent;
    int stack;       /* or NO_STACK */
    const char *why; /* it has no stack */
    int fiber;       /* the index of the one on it, or NO_FIBER. JSON has that fiber's id. */
    int own_stack;   /* or NO_STACK */
    bool has_cpu;
    unsigned cpu; /* its share of one just before the dump, in percent */
    bool has_asleep;
    int64_t asleep;
    struct thread_counters before;
    struct thread_counters after;
    struct wait *wait; /* or NULL */
    struct arguments args;
    const char *kernel_stack;     /* function names, one a line */
    struct source_place loops_in; /* the deepest frame that several samples of it share */
    enum relevance relevance;     /* not stored: see relevance.h */
};

struct report_process {
    const char *host;
    pid_t pid;
    pid_t inner_pid; /* 0 outside a PID namespace */
    pid_t ppid;
    const char *name;
    VECTOR(const char *) command;
    const char *arch;
    const char *main_package; /* that the program started in, if no frame need show that */
    int64_t time;             /* on the real-time clock */
    const char *boot_id;
    uint64_t start_ticks; /* or 0 */
    bool has_rank;
    unsigned rank; /* in an MPI or Slurm job */
    bool from_core;
    bool executable_deleted;   /* or replaced */
    bool is_stopped;           /* by job control */
    const char *stop_signal;   /* or NULL */
    const char *stop_terminal; /* whose background job it is, or NULL */
    const char *fatal_signal;  /* in a core; or NULL */
    pid_t fatal_tid;
    bool has_fault_address;
    uint64_t fault_address;
    struct keeper *kept_alive_by; /* in the arena */
    size_t keeper_count;
    struct observations observed; /* not stored */
    struct vitals vitals;
    struct traffic traffic;
    struct profile *profile; /* or NULL */
    struct pause pause;
    bool counts_stops; /* false in a stored report that has only the longest holds */
    pid_t tracer_pid;  /* another debugger that holds it, or 0 */
    const char *tracer_name;
    VECTOR(struct report_thread) threads;
    VECTOR(struct task) fibers;
    size_t threads_filtered_out; /* by --tid or --match */
    size_t fibers_filtered_out;
    VECTOR(struct report_stack) stacks;
    VECTOR(struct report_module) modules;
    struct warnings warnings;
};

/* All zeros is an empty report. */
struct report {
    const char *tool;    /* NULL: this program */
    const char *trigger; /* why `run` or `watch` took it, or NULL */
    VECTOR(struct report_process) processes;
    VECTOR(struct finding) findings;
    struct warnings warnings; /* about no process in the report, such as one that was unreadable */
    bool merged;              /* not stored: it is made of stored reports */
    bool has_followed;        /* not stored: by --follow */
    struct arena arena;
};

/* NULL for NO_STACK. */
static inline const struct report_stack *report_stack_at(const struct report_process *process,
                                                         int index)
{
    return index == NO_STACK ? NULL : &process->stacks.items[index];
}

/* Whether its stack was read later than the others'. Of a sample that goes without saying. */
static inline bool thread_has_moved(const struct report_thread *thread)
{
    return !thread->consistent && thread->stack != NO_STACK && thread->read != READ_SAMPLED;
}

/* Tells a thread, or else the fiber with this id, from all other tasks of a report. */
static inline struct key task_key(pid_t pid, pid_t tid, const char *fiber)
{
    return (struct key){{(uint64_t)pid, fiber ? 0 : (uint64_t)tid}, {fiber}};
}

/* For how long it has been in its wait, at least; or -1. A timeout may wake it meanwhile. */
static inline int64_t thread_waited(const struct report_thread *thread)
{
    return MAX(thread->has_asleep ? thread->asleep : -1,
               thread->wait && thread->wait->unanswered ? thread->wait->unanswered : -1);
}

/* The same for a fiber. */
static inline int64_t fiber_waited(const struct task *fiber)
{
    return MAX(fiber->waited, fiber->wait ? fiber->wait->unanswered : 0) ?: -1;
}

/* The name by which its program knows it. */
static inline const char *thread_name(const struct report_thread *thread)
{
    return thread->runtime_name ? thread->runtime_name : thread->name;
}

struct frame_names report_frame_names(const struct report_process *process,
                                      const struct report_frame *frame);
/* Whether no task or part of a stack is missing. */
bool report_is_complete(const struct report *report);

/* "stackdump 0.1.0", or whatever wrote a stored report. */
const char *report_tool(const struct report *report);
/* Whether two frames of one process are the same, apart from their repeat and omitted counts. */
bool report_frames_equal(const struct report_frame *left, const struct report_frame *right);
void report_process_free(struct report_process *process);
void report_free(struct report *report);

/* The words of the JSON report, indexed by the enums; each list ends with NULL. */
extern const char *const thread_state_names[];
extern const char *const thread_read_names[];
extern const char *const fiber_state_names[];
extern const char *const stack_end_names[];
extern const char *const frame_via_names[];
