/*
 * What stackdump knows about one runtime: where its tasks are, or what its code is called, or both.
 * Each is `const struct runtime NAME_runtime`, and meson.build lists them in the order of calling.
 */
#pragma once

#include "tasks/task_walk.h"

enum fiber_mode { FIBERS_AUTO, FIBERS_ALL, FIBERS_NONE };

struct runtime_options {
    enum fiber_mode fibers;
    const char *const *plugins;
    size_t plugin_count;
};

/* Why the process need not be searched for stacks. The highest that any runtime sets counts. */
enum task_claim {
    CLAIM_NONE,
    CLAIM_OWN_TASKS, /* its runtime keeps a list of tasks, and a heap that is slow to search */
    CLAIM_ALL_TASKS, /* the program publishes its fibers */
};

/* The process being dumped. All of it is valid for as long as the runtimes' states are. */
struct process {
    const struct runtime_options *options;
    struct target *target;
    /* Modules that a runtime has seen stay valid for the dump, even if they are unloaded. */
    const struct module_set *modules;
    const struct maps *maps;
    struct warnings *warnings;
    int64_t deadline; /* for the step at hand */
    /* Shows one line of progress, or clears it given NULL. Never NULL. */
    void (*progress)(const char *line);
    enum task_claim claim;
};

/* What a report has of a frame. Any of these may be NULL. */
struct frame_names {
    const char *function;
    const char *file;
    const char *origin;
    const char *assembly;
    const char *module; /* a path */
};

/* What serves stored reports too, with no process at hand. Lists are patterns, ending with NULL. */
struct runtime_info {
    const char *const *labels;       /* what it puts in `runtime` and `origin` */
    const char *const *wait_labels;  /* the kinds of wait that it words itself */
    const char *const *modules;      /* the file names of its own libraries */
    const char *const *interpreters; /* its functions that show that a script is being run */
    /* Whether a frame outside those is its standard library's, and so not the place to show. */
    bool (*is_library)(const struct frame_names *frame);
    /* Whether it is in a package that was installed: nearer to the program, but not its own. */
    bool (*is_package)(const struct frame_names *frame);
    /* Whether a frame's names are public beyond doubt, so that --redact keeps them. */
    bool (*is_public)(const struct frame_names *frame);
};

/* Any function may be NULL. With `detect` there must be `destroy`. */
struct runtime {
    struct runtime_info info;
    /* Its state for this dump, or NULL if the runtime is absent, which must be cheap to tell. */
    void *(*detect)(struct process *process);
    bool reads_32_bit; /* else it is never asked about such a process */
    /*
     * While the target runs: layouts, searching, and all else that can be done before the stop.
     * Returns about how many bytes `walk` will copy beyond what a rehearsal shows.
     */
    size_t (*prepare)(void *state, struct process *process);
    /* Finds the tasks: see tasks/task_walk.h. */
    void (*walk)(void *state, struct task_walk *walk);
    bool follows_pointers; /* so `walk` is rehearsed */
    int spare_signal;      /* that its threads expect to get for no reason, or 0 */
    bool reads_afterwards; /* so `walk` has only the final pass */
    bool has_threads;      /* it describes threads, so --fibers none skips neither of the two */
    bool has_own_frames;   /* a thread's script frames can be read without its registers */
    /*
     * Right after the release: reads the parked tasks and checks that each held still meanwhile.
     * `walk` then copies them only for COPY_ALL, and otherwise just what belongs to threads.
     */
    void (*copy_later)(void *state, struct copier *copier, struct snapshot *snapshot);
    /* After the release and before any unwinding: what it knows about code, or NULL. */
    struct code_source *(*code)(void *state, const struct instant *instant);
    /* For every stack, whoever has found it, before equal ones are shared: frames and a wait. */
    void (*frames)(void *state, const struct stack_in_progress *stack);
    /* After the frames are named. */
    void (*destroy)(void *state);
};
