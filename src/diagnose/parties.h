/* The tasks of a finding in words, for its summary and for the text report. Nothing is escaped. */
#pragma once

#include "report/report.h"

/* A task of a finding, as the report has it. */
struct party {
    const struct report_process *process;
    const struct report_thread *thread; /* one of these two */
    const struct task *fiber;
    const struct wait *wait;          /* or NULL */
    const struct report_stack *stack; /* or NULL */
};

/* False if the task has been filtered out. O(n). */
bool party_find(const struct report *report, const struct task_ref *ref, struct party *party);
/* Whether the finding's last task is a suspended holder rather than a waiter. */
bool finding_lists_holder(const struct report *report, const struct finding *finding);

/* `4243 "ingest"`, or `fiber 7 "reader"`. */
void describe_party(struct text *text, const struct party *party, bool with_process);
/* "is waiting for mutex index_lock, held by 4244". */
void describe_party_wait(struct text *text, const struct party *party);
/* "is stopped", "is in a signal handler"… */
void describe_suspension(struct text *text, const struct party *party);
/* What follows its kind: " between 2 threads", ": its owner is gone"; or nothing. */
void describe_finding_subtitle(struct text *text, const struct report *report,
                               const struct finding *finding);

/* One self-contained sentence, in the report's arena. */
const char *summarize_finding(struct report *report, const struct finding *finding);
