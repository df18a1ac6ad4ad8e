/* The runtime's threads and tasks, as read through a copier. Spans are the copier's. */
#pragma once

#include "remote/batch.h"
#include "runtimes/julia/build.h"

enum julia_task_state { JULIA_RUNNABLE, JULIA_DONE, JULIA_FAILED, JULIA_STATE_UNKNOWN };

struct julia_thread {
    struct span record; /* its jl_tls_states_t, as far as we need it */
    int index;          /* Threads.threadid() - 1 */
    uint64_t current_task;
    uint64_t root_task;
    uint64_t thread_pointer;
    struct address_range shared_stack; /* where tasks with copied stacks run */
};

struct julia_task {
    uint64_t address;
    struct span record;
    enum julia_task_state state;
    bool started;
    bool is_root;
    bool is_current;
    bool was_resumed;     /* Julia has cleared its context, as it does while a task runs */
    bool from_heap;       /* none of the runtime's lists has it */
    bool in_shared_queue; /* it is ready to run on any thread */
    const struct julia_thread *thread; /* that it is bound to, or NULL */
    uint64_t code_type;                /* of what it runs, if it has not started; or 0 */

    struct wait wait; /* its kind is NULL if it is not known */
    uint64_t holder;  /* the one task that can end that, or 0 */

    /* Where its stack is while it runs; empty if it has none. */
    struct address_range extent;
    bool copies_stack;
    /* For a task that is switched out. The span starts where its bytes would be while it runs. */
    struct span saved_stack;
    struct registers registers;
};

struct julia_inventory {
    const struct julia_build *build;
    struct copier *copier;
    VECTOR(struct julia_thread) threads;
    VECTOR(struct julia_task) tasks;
    struct hash_map task_index; /* by address */

    bool implausible;    /* the records contradict the layout, so there are no tasks */
    bool lists_cut;      /* some thread or listed task could not be read */
    bool heap_cut;       /* the same for the tasks that only the heap has */
    bool gc_in_progress; /* dead tasks in the heap may look alive */
};

/* Starts an inventory with its threads. */
void julia_inventory_start(struct julia_inventory *inventory, const struct julia_build *build,
                           struct copier *copier);
/* Adds the task in `cell`, which starts at its header, if it is new. False if it is no task. */
bool julia_inventory_add(struct julia_inventory *inventory, struct span cell, bool from_heap);
/* Adds or confirms the root, current and live tasks of every thread. */
void julia_inventory_add_listed(struct julia_inventory *inventory);
/* NULL if it has no such task. */
struct julia_task *julia_inventory_find(const struct julia_inventory *inventory, uint64_t address);
/* Where the byte that a task has at `address` of its stack is kept at present. */
uint64_t julia_stored_address(const struct julia_build *build, const struct julia_task *task,
                              uint64_t address);
/* Sets code_type for the tasks that have not started. */
void julia_inventory_add_code_types(struct julia_inventory *inventory);
void julia_inventory_free(struct julia_inventory *inventory);
