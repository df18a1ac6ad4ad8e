/* node's suspended async functions and async generators, and what keeps its loop alive. */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/v8/objects.h"

void js_add_async_functions(struct v8_heap *heap, struct process *process, struct task_walk *walk);
