/* Says what a process's report lacks, and why. */
#pragma once

#include "report/report.h"

/* Completes "it has no stack: ...". */
const char *why_thread_has_no_stack(const struct thread *thread);
/* The process's threads are in step with the snapshot's. */
void warn_of_gaps(struct report_process *process, const struct snapshot *snapshot);
