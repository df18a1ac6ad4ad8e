/* One entry of the text report: tasks that are alike, what they wait for, and their stack. */
#pragma once

#include "format/text/parts.h"

/* A thread with or without the fiber that is on it, or a fiber alone. */
struct entry_task {
    const struct report_process *process;
    const struct report_thread *thread; /* or NULL */
    const struct task *fiber;           /* or NULL */
};

struct entry {
    VECTOR(struct entry_task) tasks; /* at least one; the first one's stack is shown */
    size_t indent;
    bool mark_uncertain; /* only some fibers are, so the closing note has to say which */
    /* In a merged report, which processes the tasks are in. Else NULL. */
    const char *whereabouts;
};

/* Appends the process's thread, or fiber, of that index. */
void entry_add_task(struct entry *entry, const struct report_process *process, bool is_fiber,
                    size_t index);
/* The entry and an empty line. */
void print_entry(struct printer *printer, const struct entry *entry);
