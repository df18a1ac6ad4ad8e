/* A thread that has not run since the last sample is where it was, and is not read again. */
#pragma once

#include "report/report.h"

/* That process's earlier dump, or NULL. `earlier` may be NULL. */
const struct report_process *find_earlier_dump(const struct report *earlier, pid_t pid,
                                               uint64_t start_ticks);
/* For capture_request.resting. It borrows from the process. */
void list_resting_threads(const struct report_process *earlier, struct hash_map *resting);
/* Fills in those threads of the report's last process that the snapshot has left unread. */
void carry_resting_threads(const struct report_process *earlier, const struct hash_map *resting,
                           const struct snapshot *snapshot, struct report *report);
