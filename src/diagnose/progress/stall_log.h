/* The times at which a thread got nowhere while it had work. It keeps the longest ones. */
#pragma once

#include "diagnose/progress/history.h"

/* Each has memory of its own, so that it can be dropped. */
struct logged_stall {
    struct stall stall;
    struct report_process store;
    struct arena arena;
};

/* All zeros is an empty one. */
struct stall_log {
    VECTOR(struct logged_stall) list;
    uint64_t dropped;
};

/* The history has just been given that process. */
void stall_log_add(struct stall_log *log, const struct report *report, int index,
                   const struct history *history);
/* Puts them into the process's profile. */
void stall_log_finish(const struct stall_log *log, struct arena *arena,
                      struct report_process *process);
void stall_log_free(struct stall_log *log);
