/* From the tasks that have not moved to the findings that are worth reading. */
#pragma once

#include "diagnose/progress/history.h"
#include "report/check.h"

/*
 * The history has just been given report->processes.items[index]. Returns whether a task may be
 * stuck that has been watched too briefly to say so.
 */
bool add_stuck_findings(struct report *report, int index, const struct history *history,
                        const struct check_rules *rules);
