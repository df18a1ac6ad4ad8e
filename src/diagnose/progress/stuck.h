/* From the tasks that have not moved to the findings that are worth reading. */
#pragma once

#include "diagnose/progress/history.h"

/* The history has just been given report->processes.items[process_index]. */
void add_stuck_findings(struct report *report, int process_index, const struct history *history);
