/* What only a whole process tells about its frames' roles: which package and which file is whose.
 */
#pragma once

#include "report/report.h"

/* Corrects the roles, which each frame has by itself so far, and sets has_own_frames. */
void judge_stacks(struct report_process *process);
/* Sets the role of every frame, and what follows from them, for a report that has been read. */
void report_assign_roles(struct report *report);
