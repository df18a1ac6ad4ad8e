/*
 * tokio's tasks, as fibers. Nothing leads to them that a release does not change, so they are found
 * by their tables of functions, after the release.
 */
#pragma once

#include "runtimes/runtime.h"

/* For a module that has tokio in it. */
void tokio_add_tasks(struct process *process, struct task_walk *walk, struct module *module);
