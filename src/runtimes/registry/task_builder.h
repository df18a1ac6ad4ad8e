/* Turns the tasks of a walk into fibers with stacks, threads and holders. */
#pragma once

#include "runtimes/registry/task_walk.h"

struct task_builder;

struct task_builder *task_builder_new(struct runtime_context *context, struct tasks *tasks);
void task_builder_add(struct task_builder *builder, const struct walked_task *walked);
/* Links the waits to their holders, and frees the builder. */
void task_builder_finish(struct task_builder *builder);

static inline bool walked_task_has_context(const struct walked_task *walked)
{
    const struct stackdump_task *task = &walked->task;
    return task->sp && walked->stack_start <= task->sp && task->sp < task->stack_end;
}
