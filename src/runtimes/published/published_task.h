/* A task in the terms of the public headers, from a registry or a plug-in. */
#pragma once

#include "runtimes/runtime.h"

#include <stackdump/plugin.h>

/* The strings last only for the call that it is passed to. */
struct published_task {
    struct stackdump_task task;
    const char *runtime;
    uint64_t stack_start; /* if it is not 0, a thread whose sp is in the stack runs the task */
    bool exact_pc;
    bool own_stack; /* no task, but the stack that task.thread switched away from */
};

/* As walk_add. */
bool add_published_task(struct task_walk *walk, const struct published_task *published);
