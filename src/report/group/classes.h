/* The tasks of many processes, sorted into classes that read the same wherever they were loaded. */
#pragma once

#include "report/group/process_list.h"

struct class_member {
    const struct report_process *process;
    size_t index; /* into its threads or fibers */
};

struct task_class {
    bool of_fibers;
    enum relevance relevance;            /* of its most relevant member */
    VECTOR(struct class_member) members; /* those of one process are next to each other */
    size_t process_count;
};

struct task_classes {
    VECTOR(struct task_class) list;
};

/* By relevance, and then the class that the fewest processes have: it is the odd one out. */
void classify_tasks(const struct process_list *processes, struct task_classes *classes);
void task_classes_free(struct task_classes *classes);

/* Appends what a stack, which may be NULL, has in common with those of its class. */
void add_stack_signature(struct text *key, const struct report_process *process,
                         const struct report_stack *stack);
