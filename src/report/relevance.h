/* How much each task can explain about a hang: by what it waits for, where, and who waits for it.
 */
#pragma once

#include "report/report.h"

/* What a task is doing, by itself: never RELEVANCE_CAUSE or RELEVANCE_HOLDER. */
enum relevance thread_activity(const struct report_process *process,
                               const struct report_thread *thread);
enum relevance fiber_activity(const struct report_process *process, const struct task *fiber);

/*
 * Whether the wait is for a lock whose holder waits for work, as in a pool whose threads take turns
 * at accept. `stack` is the waiter's, or NULL. O(n).
 */
bool waits_for_its_turn(const struct report *report, const struct report_process *own,
                        const struct wait *wait, const struct report_stack *stack);

/* Sets the relevance of all tasks. Call it before the report is filtered or redacted. */
void report_rank_tasks(struct report *report);
/* That of its most relevant task. */
enum relevance process_relevance(const struct report_process *process);
