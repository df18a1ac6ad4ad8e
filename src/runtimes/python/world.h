/*
 * A Python process after the release. The threads' calls come from the stop. All else is read from
 * the running process: names seldom change, and there can be too many tasks for a stop.
 */
#pragma once

#include "remote/page_cache.h"
#include "runtimes/python/threads.h"
#include "runtimes/python/variables.h"
#include "runtimes/runtime.h"

struct py_world {
    struct process *process;
    struct task_walk *walk;
    struct interpreter_loop loop;
    struct py_threads *threads;
    struct page_cache *cache;
    struct py_heap live;   /* through the cache, so each page is as it was when first read */
    struct py_heap direct; /* as it is now */
    struct py_variables variables;
    struct py_items modules; /* those of all interpreters */
};

/* Calls `visit` for each interpreter's copy of a module. */
void py_each_module(struct py_world *world, const char *name,
                    void (*visit)(void *argument, uint64_t module), void *argument);
/* Once the threads are added: its wait, if that is one of Python's; or NULL. */
const struct wait *py_wait_of(const struct py_world *world, const struct py_thread *thread);
void py_warn_damage(struct py_world *world, const char *what);
