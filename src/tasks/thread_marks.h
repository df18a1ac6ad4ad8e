/*
 * A runtime's record of a thread fits the thread's registers only if both were copied while it
 * stood still. The tracer then leaves a mark on the thread, by which the final pass knows the
 * record again. A later copy of another thread may have overwritten part of it.
 */
#pragma once

#include "tasks/found_task.h"

enum mark_fit {
    FIT_NO_MARK,
    FIT_OVERWRITTEN,
    FIT_OTHER_HOLDERS, /* only what it waits for has changed hands */
    FIT_WHOLE,
};

void thread_mark(struct thread *thread, const struct found_task *found);
enum mark_fit thread_mark_fit(const struct thread *thread, const struct found_task *found);
