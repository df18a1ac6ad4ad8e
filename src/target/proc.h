/* The per-thread files of /proc. task_dir is /proc/PID/task. False means unreadable or ended. */
#pragma once

#include "snapshot/snapshot.h"

struct proc_stat {
    char name[64];
    char state;
    pid_t ppid;
    pid_t group;
    dev_t terminal;         /* that controls it, or 0 */
    pid_t foreground_group; /* of that terminal */
    int exit_code;          /* or the signal that has stopped it */
    unsigned flags;
    uint64_t start_ticks;
    uint64_t stack_start;
    long thread_count;
    uint64_t system_ticks;    /* of CPU time in the kernel */
    uint64_t guest_ticks;     /* of CPU time in a virtual machine's guest */
    uint32_t blocked_signals; /* bit n-1 for signal n, without the real-time ones */
    unsigned cpu;             /* that it last ran on */
    unsigned policy;          /* SCHED_* */
};

struct proc_status {
    pid_t tgid;
    pid_t tracer;
    pid_t inner_id; /* the last of NSpid */
    uid_t real_uid;
    uid_t effective_uid;
    gid_t effective_gid;
    uint64_t caught_signals; /* bit n-1 for signal n */
    uint64_t ignored_signals;
    uint64_t blocked_signals;
    uint64_t switches;
    uint64_t sleeps;          /* the voluntary ones among those */
    unsigned seccomp_filters; /* 1 for any number, where the kernel does not count them */
    bool dumping_core;
    uint64_t descriptor_slots;
    uint64_t resident_bytes;
    uint64_t swapped_bytes;
    uint64_t mapped_bytes;
    uint64_t code_bytes; /* executable and not writable */
    uint64_t data_bytes; /* writable and private */
};

struct proc_syscall {
    bool running; /* then nothing else is known */
    struct syscall syscall;
    uint64_t sp;
    uint64_t pc;
};

struct tids {
    VECTOR(pid_t) list;
};

/* Kernel flags in proc_stat. */
#define PROC_FLAG_EXITING 0x4U
#define PROC_FLAG_FORKED 0x40U /* and has not called exec */
#define PROC_FLAG_IO_WORKER 0x10U
#define PROC_FLAG_DUMPING_CORE 0x200U
#define PROC_FLAG_KILLED 0x400U
#define PROC_FLAG_USER_WORKER 0x4000U
#define PROC_FLAG_KERNEL_THREAD 0x200000U

bool proc_parse_stat(const char *text, struct proc_stat *stat);
bool proc_parse_status(const char *text, struct proc_status *status);
bool proc_parse_syscall(const char *text, struct proc_syscall *call);

/* Opens task_dir/TID/name for reading. */
int proc_open(int task_dir, pid_t tid, const char *name);
/* One read of task_dir/TID/name, NUL-terminated. */
bool proc_read_short(int task_dir, pid_t tid, const char *name, char *buffer, size_t size);
bool proc_read_stat(int task_dir, pid_t tid, struct proc_stat *stat);
bool proc_read_status(int task_dir, pid_t tid, struct proc_status *status);
bool proc_read_syscall(int task_dir, pid_t tid, struct proc_syscall *call);
bool proc_read_counters(int task_dir, pid_t tid, struct thread_counters *counters);
/* What read, write and their kin have moved, or 0. For a whole process, give its directory and 0.
 */
uint64_t proc_read_bytes(int task_dir, pid_t tid);
/* Adds the counters that only a running thread needs. */
void proc_read_work(int task_dir, pid_t tid, struct thread_counters *counters);
/* Replaces tids with the numbered entries of a directory: threads, processes or descriptors. */
bool proc_list_first(int directory, size_t most, struct tids *tids);

static inline bool proc_list(int directory, struct tids *tids)
{
    return proc_list_first(directory, SIZE_MAX, tids);
}

/* With a leader that has exited; 0 if the process is gone. */
size_t proc_count_threads(int task_dir);

enum thread_state proc_thread_state(char state);

/* Whether the thread is there but has no `syscall` file, as under gVisor. */
bool proc_hides_syscalls(int task_dir, pid_t tid);

#define MAP_FILES_LINK_SIZE 64
/* The link to a mapping's file, from the directory of its process. */
void map_files_link(const struct mapping *mapping, char link[MAP_FILES_LINK_SIZE]);
