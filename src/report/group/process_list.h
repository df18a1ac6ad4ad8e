/* Some processes of a report, and what is said of them together. */
#pragma once

#include "base/text.h"
#include "report/report.h"

/* All zeros is an empty list. */
struct process_list {
    VECTOR(const struct report_process *) list;
};

/* The latest dump of each process in the report, in the order in which the processes first come. */
void latest_dumps(const struct report *report, struct process_list *latest);
/* Appends the process unless it is the last one already. */
void process_list_extend(struct process_list *processes, const struct report_process *process);
/* Appends what tells a process from any other, on any host. */
void add_process_identity(struct text *key, const struct report_process *process);

/* "ranks 0-1,3". False, with nothing added, unless all have one. */
bool describe_ranks(struct text *text, const struct process_list *processes);
/* "server (pid 42) on node128", or "127 processes on node[001-127]". Not escaped. */
void describe_processes(struct text *text, const struct process_list *processes);
/* "66 threads, 2 of 1,000 fibers". */
void describe_task_totals(struct text *text, const struct process_list *processes);
