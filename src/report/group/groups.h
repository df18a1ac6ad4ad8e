/* A process's tasks as a reader wants them: those that are alike share one entry. */
#pragma once

#include "report/report.h"

/* Threads, or fibers, with the same stack, state and kind of wait. */
struct task_group {
    bool of_fibers;
    enum relevance relevance;
    VECTOR(size_t) members; /* indexes into the process's threads or fibers, ascending */
    bool bound;             /* fibers that belong to the thread of the entry before them */
};

struct task_groups {
    VECTOR(struct task_group) list;
};

/*
 * In the order of the text report: by relevance, then threads before fibers, then rare before
 * common. A thread is followed by the fibers bound to it. A fiber that is on a thread is left to
 * that thread's entry. Without `merge`, each task has its own entry.
 */
void group_tasks(const struct report_process *process, bool merge, struct task_groups *groups);
void task_groups_free(struct task_groups *groups);
