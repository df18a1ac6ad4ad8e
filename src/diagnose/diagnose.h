/* Says what each blocked task waits for, who can end the wait, and which waits can never end. */
#pragma once

#include "diagnose/holders/hints.h"
#include "modules/module_set.h"
#include "report/report.h"
#include "target/target.h"

/* The state for one report. */
struct diagnosis;

/*
 * Past the deadline no other process is searched, and what is not rechecked is not certain.
 * `is_hung`: the caller knows that the first process does not get on.
 */
struct diagnosis *diagnosis_new(int64_t deadline, bool is_hung);
/* For a series of dumps: diagnosis_finish uses the hints, and replaces them. */
void diagnosis_share_hints(struct diagnosis *diagnosis, struct holder_hints *hints);

/*
 * Call once for each process, just after report_add_process. The process is the report's last, with
 * threads and fibers in the order of the snapshot and the tasks. Only the report must outlive the
 * call.
 */
void diagnosis_add_process(struct diagnosis *diagnosis, struct report *report,
                           struct target *target, struct snapshot *snapshot,
                           const struct module_set *modules, const struct tasks *tasks,
                           struct unwinder *unwinder);

/* Gives the waits their holders in other processes, as far as the report goes now. */
void diagnosis_find_holders(struct diagnosis *diagnosis, struct report *report);

/*
 * Finds the holders in other processes, confirms that nothing has moved, and adds the findings.
 * Call it before the report is filtered.
 */
void diagnosis_finish(struct diagnosis *diagnosis, struct report *report);

/* Accepts NULL. */
void diagnosis_free(struct diagnosis *diagnosis);
