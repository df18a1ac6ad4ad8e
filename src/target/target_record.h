/* What is known of the process being dumped, and the descriptors that lead to it. */
#pragma once

#include "base/error.h"
#include "base/key_map.h"
#include "base/text.h"
#include "snapshot/snapshot.h"

/* Who the process is. With the boot ID, pid and start_ticks tell it from any other. */
struct identity {
    pid_t pid;
    pid_t inner_pid; /* as it sees itself, or 0 if that cannot be told */
    pid_t ppid;
    uid_t uid; /* effective */
    uint64_t start_ticks;
    int64_t start_time; /* on the real-time clock, to within a tick */
    bool has_rank;
    unsigned rank;
    const char *name;
    const char *host;
    const char *boot_id;
    VECTOR(const char *) command;
};

enum mount_state { MOUNT_OPEN, MOUNT_PRIVATE, MOUNT_DEAD };

struct probed_mount {
    dev_t device;
    enum mount_state state;
};

struct target {
    /* Its bytes as they are now, which is not at the instant of the snapshot. */
    struct memory memory;
    const struct arch *arch;
    struct identity identity;
    bool in_pid_namespace; /* its own thread IDs differ from ours */
    bool shares_our_root;
    struct key root_identity; /* the same for processes that see the same files */

    /* Set if it is a core file (core.h). Then there is no live process, and no descriptor. */
    struct core *core;
    const struct maps *core_maps;
    void (*free_core)(struct core *core);

    /* Descriptors stay bound to this process, whoever gets its PID later. */
    int proc_dir;   /* /proc/PID */
    int task_dir;   /* /proc/PID/task */
    int memory_dir; /* /proc/TID of a live thread: for maps, fd, exe and map_files */
    int root_dir;   /* for file_open_in_root; -1 if it is not accessible */
    int mem_fd;     /* reads nothing once the process has called exec */
    int pagemap_fd; /* see target_pagemap */
    pid_t live_tid; /* that thread: the leader, unless it is a zombie */
    VECTOR(struct address_range) devices; /* mappings that must not be read */
    VECTOR(struct probed_mount) mounts;   /* see user_mounts.h */

    const char *file_locks; /* the text of /proc/locks, once it was needed */
    VECTOR(uint64_t) auxv;
    struct arena arena;
};
