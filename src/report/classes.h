/* The tasks of many processes, sorted into classes that read the same wherever they were loaded. */
#pragma once

#include "base/text.h"
#include "report/report.h"

struct class_member {
    const struct report_process *process;
    size_t index; /* into its threads or fibers */
};

struct task_class {
    bool of_fibers;
    VECTOR(struct class_member) members; /* those of one process are next to each other */
    size_t process_count;
};

struct task_classes {
    VECTOR(struct task_class) list;
};

struct process_list {
    VECTOR(const struct report_process *) list;
};

/* The class that the fewest processes have comes first: it is the odd one out. */
void classify_tasks(const struct process_list *processes, struct task_classes *classes);
void task_classes_free(struct task_classes *classes);

/* The latest dump of each process in the report, in the order in which the processes first come. */
void latest_dumps(const struct report *report, struct process_list *latest);
/* Appends what tells a process from any other, on any host. */
void add_process_identity(struct text *key, const struct report_process *process);
/* Appends what a stack, which may be NO_STACK, has in common with those of its class. */
void add_stack_signature(struct text *key, const struct report_process *process, int stack);
