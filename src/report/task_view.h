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

/* The threads come first, and then the fibers. */
struct task_view task_view_at(const struct report_process *process, size_t index);
/* False if the task has been filtered out. O(n). */
bool task_view_find(const struct report *report, const struct task_ref *ref,
                    struct task_view *view);

/* For how long it has been in its wait, at least; or -1. */
static inline int64_t task_waited(const struct task_view *view)
{
    return view->thread ? thread_waited(view->thread) : fiber_waited(view->fiber);
}

/* "thread", "goroutine"… An "s" makes the plural. */
const char *task_noun(const struct report *report, const struct task_ref *task);
/* Where it is in the program's code, or else in a library's. All NULL if it is in neither. */
struct source_place task_place(const struct task_view *view);

/* `4243 "ingest"`, or `fiber 7 "reader"`. */
void describe_task_name(struct text *text, const struct task_view *view, bool with_process);
/* "is waiting for mutex index_lock, held by 4244". */
void describe_task_wait(struct text *text, const struct task_view *view);
/* "is stopped", "is in a signal handler"… */
void describe_suspension(struct text *text, const struct task_view *view);
