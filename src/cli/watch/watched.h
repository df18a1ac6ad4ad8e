/* The processes that a watch holds on to, whoever gets their PIDs later. All zeros is none. */
#pragma once

#include "cli/options.h"
#include "report/report.h"

struct watched_process {
    pid_t pid;
    uint64_t start_ticks;
    int64_t start_time; /* on the real-time clock */
    uint32_t tag;       /* differs between processes with this PID, on any host */
    int task_dir;
    int pidfd; /* -1 where the kernel has none */
};

struct watched {
    VECTOR(struct watched_process) processes;
};

/* Takes a process or thread ID, and checks that we may read the process. */
MUST_CHECK struct error *watched_add(struct watched *watched, pid_t id);
/* Waits until the deadline, or until a process ends. Those that have are dropped: true if any. */
bool watched_wait(struct watched *watched, int64_t deadline);
/* Replaces the list. */
void watched_pids(const struct watched *watched, struct id_list *pids);
/* Whether the report has a stranger under one of the PIDs. */
bool watched_is_mistaken(const struct watched *watched, const struct report *report);
void watched_free(struct watched *watched);
