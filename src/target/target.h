/* The process being dumped. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "snapshot/snapshot.h"

#include <sys/uio.h>

/* Who the process is. With the boot ID, pid and start_ticks tell it from any other. */
struct identity {
    pid_t pid;
    pid_t inner_pid; /* as it sees itself */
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

struct target {
    /* Its bytes as they are now, which is not at the instant of the snapshot. */
    struct memory memory;
    const struct arch *arch;
    struct identity identity;
    bool in_pid_namespace; /* its own thread IDs differ from ours */
    bool shares_our_root;
    uint64_t root_identity; /* the same for processes that see the same files */

    /* Set if it is a core file (core.h). Then there is no live process, and no descriptor. */
    struct core *core;

    /* Descriptors stay bound to this process, whoever gets its PID later. */
    int proc_dir;   /* /proc/PID */
    int task_dir;   /* /proc/PID/task */
    int memory_dir; /* /proc/TID of a live thread: for maps, fd, exe and map_files */
    int root_dir;   /* for file_open_in_root; -1 if it is not accessible */
    int mem_fd;     /* reads nothing once the process has called exec */
    int pagemap_fd; /* see target_pagemap */
    pid_t live_tid; /* that thread: the leader, unless it is a zombie */
    VECTOR(struct address_range) devices; /* mappings that must not be read */

    const char *file_locks; /* the text of /proc/locks, once it was needed */
    VECTOR(uint64_t) auxv;
    struct arena arena;
};

/* A target that holds nothing. */
extern const struct target closed_target;

/*
 * Opens the process that has the process or thread ID `id`, and checks that we may read it. The
 * error gives the cause and the remedy. On success the caller calls target_close.
 */
MUST_CHECK struct error *target_open(struct target *target, pid_t id);
void target_close(struct target *target);

void target_set_auxv(struct target *target, const void *bytes, size_t size);
/* The value of an AT_* entry, or 0. */
uint64_t target_auxv(const struct target *target, uint64_t type);

/* Whether the address space that was opened is still there: no exit and no exec since. */
bool target_is_same_program(const struct target *target);
/* The ERROR_GONE for when it is not. */
MUST_CHECK struct error *process_gone(pid_t pid);
/*
 * Reads the ranges into one buffer, faster than one by one, and stops at the first byte that cannot
 * be read. Returns how many it got. Takes at most IOV_MAX.
 */
size_t target_read_vector(struct target *target, void *buffer, const struct iovec *ranges,
                          size_t count);

/* /proc/PID/pagemap, which the target keeps open; or -1 with errno. */
int target_pagemap(struct target *target);

MUST_CHECK struct error *target_read_maps(struct target *target, struct maps *maps);
MUST_CHECK struct error *target_read_maps_text(struct target *target, struct text *text);
/* Whether a file of this name is mapped at exactly these addresses now. */
bool target_still_maps(const struct target *target, const struct mapping *mapping);

/*
 * Opens the very file behind a mapping, even if it was deleted or replaced, or lies in a
 * container. -1 with errno if that cannot be had. With `may_be_leased` it first makes sure, for
 * some milliseconds, that the file has no write lease, whose holder an opening would send SIGIO.
 */
int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            bool may_be_leased);
