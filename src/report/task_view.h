/* One task of a report, thread or fiber alike, and its words. Nothing is escaped. */
#pragma once

#include "report/report.h"

struct task_view {
    const struct report_process *process;
    const struct report_thread *thread; /* one of these two */
    const struct task *fiber;
    const struct wait *wait;          /* or NULL */
    const struct report_stack *stack; /* or NULL */
};

/* False if the task has been filtered out. O(n). */
bool task_view_find(const struct report *report, const struct task_ref *ref,
                    struct task_view *view);

/* `4243 "ingest"`, or `fiber 7 "reader"`. */
void describe_task_name(struct text *text, const struct task_view *view, bool with_process);
/* "is waiting for mutex index_lock, held by 4244". */
void describe_task_wait(struct text *text, const struct task_view *view);
/* "is stopped", "is in a signal handler"… */
void describe_suspension(struct text *text, const struct task_view *view);
