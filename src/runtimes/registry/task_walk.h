/*
 * A walk over tasks that a runtime describes itself, in a registry or through a plug-in. The same
 * walk runs three times: as a rehearsal, during the stop so that what it reads is copied, and on
 * that copy. Only the last run yields tasks and warnings.
 */
#pragma once

#include "runtimes/provider.h"
#include "runtimes/registry/read_plan.h"

#include <stackdump/plugin.h>

#define MAX_TASKS 4000000

/* The strings last only for the call that it is passed to. */
struct walked_task {
    struct stackdump_task task;
    const char *runtime;
    uint64_t stack_start; /* if it is not 0, a thread whose sp is in the stack runs the task */
    bool exact_pc;
    bool own_stack; /* no task, but the stack that task.thread switched away from */
};

struct task_visitor {
    struct memory *memory;
    struct warnings *warnings; /* NULL but in the last run */
    /* False when the walk must end. */
    bool (*visit)(struct task_visitor *self, const struct walked_task *task);
};

struct task_walk {
    void (*run)(const struct task_walk *self, struct task_visitor *visitor);
    struct read_plan plan;
};

/* These three are a provider's `prepare`, `copy` and `list`. */
size_t task_walk_rehearse(struct task_walk *walk, struct runtime_context *context);
void task_walk_copy(const struct task_walk *walk, struct copier *copier);
void task_walk_list(const struct task_walk *walk, struct runtime_context *context,
                    struct tasks *tasks);
void task_walk_free(struct task_walk *walk);
