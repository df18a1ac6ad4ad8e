/* Which of a report's findings count for --check. */
#pragma once

#include "report/report.h"

#include <regex.h>

struct check_rules {
    bool strict;
    VECTOR(regex_t) ignored;
};

/* Adds a process's ignored tasks, as find_matching_tasks does. */
void find_ignored_tasks(const struct report *report, int index, const struct check_rules *rules,
                        struct key_map *ignored);
bool are_all_ignored(const struct key_map *ignored, const struct task_ref *tasks, size_t count);

struct verdict {
    bool is_proven;  /* some finding is certain, and nothing can end it */
    int64_t longest; /* of those that --stuck-for counts; or -1 */
};

/* A finding counts unless all the tasks that it holds up are ignored. */
struct verdict check_findings(const struct report *report, const struct check_rules *rules);
