/* The runtimes that one process has, called together. runtime.h describes the steps. */
#pragma once

#include "runtimes/runtime.h"

struct detected_runtime {
    const struct runtime *runtime;
    void *state;
    struct walker walker; /* without steps if they are not wanted */
};

struct runtimes {
    struct process *process;
    VECTOR(struct detected_runtime) found;
};

/* Every runtime that this program knows. The list ends with NULL. */
extern const struct runtime *const all_runtimes[];

void runtimes_detect(struct runtimes *runtimes, struct process *process);
/* What the runtimes need of a capture. */
struct runtime_needs {
    bool copies;
    bool copies_threads;   /* one at a time */
    bool has_parked_tasks; /* whose copy is true only if no thread runs meanwhile */
    bool has_own_frames;
    bool copies_later;
    size_t bytes, later_bytes; /* about */
    int spare_signal;
};

/* The snapshot has only the maps so far. */
struct runtime_needs runtimes_prepare(struct runtimes *runtimes, const struct snapshot *snapshot);
/* The argument of these two is the struct runtimes. */
void runtimes_copy(void *argument, struct copier *copier, enum copy_scope scope);
void runtimes_copy_later(void *argument, struct copier *copier, struct snapshot *snapshot);
/* Call it right after the release. */
void runtimes_recheck(struct runtimes *runtimes, const struct snapshot *snapshot);
void runtimes_add_code(const struct runtimes *runtimes, const struct instant *instant,
                       struct code_sources *sources);
void runtimes_ask_for_registers(const struct runtimes *runtimes, const struct instant *instant,
                                const struct tasks *tasks);
/*
 * Completes `tasks`, whose threads have been unwound. False if some were lost to a thread that ran
 * during the copy.
 */
bool runtimes_list(struct runtimes *runtimes, const struct instant *instant, struct tasks *tasks);
void runtimes_free(struct runtimes *runtimes);
