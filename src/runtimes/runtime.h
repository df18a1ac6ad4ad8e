/*
 * What stackdump knows about one runtime: where its tasks are, or what its code is called, or both.
 * Each is `const struct runtime NAME_runtime`, and meson.build lists them in the order of calling.
 */
#pragma once

#include "remote/layout_tables.h"
#include "remote/ranges.h"
#include "tasks/task_walk.h"

enum fiber_mode { FIBERS_AUTO, FIBERS_ALL, FIBERS_NONE };

struct runtime_options {
    enum fiber_mode fibers;
    bool is_sample; /* so it needs no verdict that takes a search of the heap */
    const char *const *plugins;
    size_t plugin_count;
};

/* Why the process need not be searched for stacks. The highest that any runtime sets counts. */
enum task_listing {
    LISTS_NO_TASKS,
    LISTS_OWN_TASKS, /* its runtime keeps a list of tasks, and a heap that is slow to search */
    LISTS_ALL_TASKS, /* the program publishes its fibers */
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
    enum task_listing listing;
    /*
     * While describing a live process: fills an empty snapshot with its threads and these pages, as
     * they are now. False if that fails, or would hold it for longer than --max-pause in all.
     */
    bool (*snapshot_again)(struct process *process, const struct ranges *pages,
                           struct snapshot *snapshot);
};

/* What a report has of a frame. Any of these may be NULL. */
struct frame_names {
    const char *function;
    const char *file;
    const char *origin;
    const char *assembly;
    const char *module; /* a path */
};

/* A part of one of a frame's strings. `name` is NULL for code that is in no package. */
struct package {
    const char *name;
    size_t length;
};

/* The directory that follows the last `marker` in a path, which may be NULL. */
struct package package_under(const char *path, const char *marker);

/* What serves stored reports too, with no process at hand. Lists are patterns, ending with NULL. */
struct runtime_info {
    const char *const *labels;       /* what it puts in `runtime` and `origin` */
    const char *noun;                /* for one of its fibers, if its users have another word */
    const char *noun_label;          /* the only label that has that noun; or NULL for all */
    const char *const *wait_labels;  /* the kinds of wait that it words itself */
    const char *const *modules;      /* the file names of its own libraries */
    const char *const *interpreters; /* its functions that show that a script is being run */
    const char *const *collectors;   /* and that garbage is being collected, if it observes none */
    /* Sources and functions that it links into every program, and that count as libc's do. */
    const char *const *system_files, *const *system_functions;
    /* Whether a frame outside those is its standard library's, and so not the place to show. */
    bool (*is_library)(const struct frame_names *frame);
    /* The package, gem, jar or module that it is in. Such code is not the program's, as a rule. */
    struct package (*package_of)(const struct frame_names *frame);
    /* Whether a frame's names are public beyond doubt, so that --redact keeps them. */
    bool (*is_public)(const struct frame_names *frame);
};

/* A module that belongs to a runtime. */
struct binary {
    struct module *module;
    void *facts; /* what `load` has found out; plain data, which lasts as long as the module */
    char refusal[160]; /* why it cannot be read, or "". It is then loaded again for each dump. */
};

struct binaries {
    VECTOR(struct binary) list; /* by address */
};

/* Returns true, for `load` to return. */
bool binary_refuse(struct binary *binary, const char *format, ...) PRINTF_LIKE(2, 3);
/* Finds the layout, or else refuses the binary. Returns true, as that does. */
bool binary_find_layout(struct binary *binary, struct layout *layout,
                        const struct layout_search *search);
/* If it was refused, warns that the language has only native frames. */
bool binary_is_readable(const struct binary *binary, const struct process *process,
                        const char *language);

/* Any function may be NULL. With `detect` there must be `destroy`. */
struct runtime {
    struct runtime_info info;
    /*
     * Once for each module and address, in however many processes and dumps. Says whether it is
     * this runtime's, which must be cheap to deny, and fills the facts, which start as zeros.
     */
    bool (*load)(struct binary *binary, struct process *process);
    size_t facts_size;
    /* Its state for this dump, or NULL. With `load`, it is called only if there are binaries. */
    void *(*detect)(struct process *process, const struct binaries *binaries);
    bool reads_32_bit; /* else it is never asked about such a process */
    /*
     * While the target runs: searching, and all else that can be done before the stop. Returns
     * about how many bytes the stop will copy beyond what a rehearsal shows.
     */
    size_t (*prepare)(void *state, struct process *process);
    struct walk_steps steps;
    int spare_signal;    /* that its threads expect to get for no reason, or 0 */
    bool has_threads;    /* it describes threads, so --fibers none does not skip its steps */
    bool has_own_frames; /* a thread's script frames can be read without its registers */
    /* With steps.copies_later, right after the release: reads the parked tasks, and checks them. */
    void (*copy_later)(void *state, struct copier *copier, struct snapshot *snapshot);
    /* After the release and before any unwinding: what it knows about code, or NULL. */
    struct code_source *(*code)(void *state, const struct instant *instant);
    /* After the threads are unwound: sets lacks_registers in those of which it needs more. */
    void (*ask_for_registers)(void *state, const struct instant *instant,
                              const struct tasks *tasks);
    /* For every stack, whoever has found it, before equal ones are shared: frames and a wait. */
    void (*frames)(void *state, const struct stack_in_progress *stack);
    /* After the frames are named. */
    void (*destroy)(void *state);
};
