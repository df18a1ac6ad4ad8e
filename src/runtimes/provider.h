/*
 * A provider knows one runtime: where its tasks are, or what its code is called, or both. Each is
 * `const struct provider NAME_provider`, and meson.build lists the names in the order of calling.
 */
#pragma once

#include "runtimes/tasks.h"
#include "snapshot/copier.h"
#include "unwind/unwinder.h"

enum fiber_mode { FIBERS_AUTO, FIBERS_ALL, FIBERS_NONE };

struct runtime_options {
    enum fiber_mode fibers;
    const char *const *plugins;
    size_t plugin_count;
};

/* What providers work with. The struct lasts as long as their states do. */
struct runtime_context {
    const struct runtime_options *options;
    struct target *target;
    /* Modules that a provider has seen stay valid for the dump, even if they are unloaded. */
    const struct module_set *modules;
    const struct debug_search *debug_search;
    /* Before the stop it has only the maps. Then it is the instant. */
    struct snapshot *snapshot;
    struct warnings *warnings;
    int64_t deadline;
    /* Shows one line of progress, or clears it given NULL. Never NULL. */
    void (*progress)(const char *line);

    struct code_sources *sources; /* add to it in `add_code` */
    struct unwinder *unwinder;    /* from `list` on */
};

/* Only `name`, `detect` and `destroy` are required. */
struct provider {
    const char *name;

    /* Its state for this dump, or NULL if the runtime is absent, which must be cheap to tell. */
    void *(*detect)(struct runtime_context *context);

    /*
     * While the target runs: layouts, searching, and all else that can be done before the stop.
     * Returns about how many bytes `copy` will take, so that the room is ready. Like `copy` and
     * `list`, it is skipped under --fibers none.
     */
    size_t (*prepare)(void *state, struct runtime_context *context);

    /*
     * During the stop, in the tracer, which is as a rule another process: only what goes through
     * the copier survives. Copy and do nothing else. It runs again if the stop is repeated.
     */
    void (*copy)(const void *state, struct copier *copier);

    /* After the release and before any unwinding: adds its code sources. */
    void (*add_code)(void *state, struct runtime_context *context);

    /*
     * After the threads are unwound: adds its fibers, reading context->snapshot->bytes. If
     * snapshot->runtimes_copied is false, `copy` was cut short and the user has been warned.
     */
    void (*list)(void *state, struct runtime_context *context, struct tasks *tasks);

    /* After the frames are named. */
    void (*destroy)(void *state);
};
