/* A report as flat lists, for the formats that know nothing of fibers or of folded recursion. */
#pragma once

#include "report/group/process_list.h"

/* A thread, a fiber that is on no thread, or the stack that a thread left to run a fiber. */
struct listed_task {
    const struct report_process *process;
    const struct report_thread *thread; /* or NULL */
    const struct task *fiber;           /* or NULL; with a thread, the one that it runs */
    bool is_own_stack;
    int stack; /* or NO_STACK */
};

struct task_list {
    VECTOR(struct listed_task) tasks;
};

/* Appends the threads, then the stacks that they left, then the fibers. */
void list_tasks(struct task_list *list, const struct report_process *process);
static inline bool is_real_thread(const struct listed_task *task)
{
    return task->thread && !task->is_own_stack;
}

/* These are not escaped. `Thread 4243 "ingest"`, `Fiber 7`. */
void describe_task(struct text *text, const struct listed_task *task);
/* What it waits for, or else its state; for a thread, that of the fiber on it too. */
void describe_activity(struct text *text, const struct listed_task *task);
/* Which processes are shown, of when, and how many tasks they have. */
void describe_report(struct text *text, const struct report *report,
                     const struct process_list *shown);

struct unrolled_frame {
    const struct report_frame *frame;
    uint64_t left_out; /* frames between this one and the next */
};

struct unrolled_stack {
    VECTOR(struct unrolled_frame) frames;
};

/* Replaces `unrolled`. Recursion is written out until that has added `limit` frames. */
void unroll_stack(const struct report_stack *stack, size_t limit, struct unrolled_stack *unrolled);

/* The text of each stack of a process, made once however many tasks share it. */
struct stack_texts {
    VECTOR(struct text) list;
};

typedef void stack_writer(struct text *out, const struct report_process *process,
                          const struct report_stack *stack, const struct unrolled_stack *unrolled,
                          void *argument);

/* Recursion is written out in full, unless the tasks' copies of it would pass a million. */
struct stack_texts write_stacks(const struct report_process *process, const struct task_list *list,
                                stack_writer *write, void *argument);
void stack_texts_free(struct stack_texts *texts);

static inline int address_digits(const struct report_process *process)
{
    return same_string(process->arch, arch_i386.name) ? 8 : 16;
}
