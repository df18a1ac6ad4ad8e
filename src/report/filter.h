/* Choosing what a report shows. */
#pragma once

#include "report/report.h"

#include <regex.h>

struct report_filter {
    VECTOR(pid_t) tids; /* only these threads and the fibers bound to them; empty for all */
    regex_t *match;     /* only tasks with a matching name or frame; or NULL */
    size_t max_frames;  /* or 0 */
};

/* Removes the tasks that do not pass and the stacks that nothing has left, then trims the rest. */
void report_apply_filter(struct report *report, const struct report_filter *filter);
/* Adds the tasks that --match would keep, each by task_key with its process's index for the pid. */
void find_matching_tasks(const struct report *report, int index, const regex_t *match,
                         struct key_map *found);
