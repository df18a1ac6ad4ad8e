/* Turns what one runtime has found into tasks with stacks, threads and holders. */
#pragma once

#include "tasks/thread_finder.h"

struct task_builder;

/* Borrows all. */
struct task_builder *task_builder_new(const struct instant *instant, struct tasks *tasks,
                                      struct thread_finder *threads, struct warnings *warnings);
/* Returns whether it was marked uncertain because it, or another thread, ran meanwhile. */
bool task_builder_add(struct task_builder *builder, struct found_task *found, bool has_moved);
/* Links the waits to their holders, and frees the builder. */
void task_builder_finish(struct task_builder *builder);
