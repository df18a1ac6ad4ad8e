/* The pipeline for one process. */
#pragma once

#include "diagnose/diagnose.h"
#include "dump/options.h"
#include "dump/pause_ledger.h"

/* What is worth keeping from one process, and one dump, to the next. All zeros is empty. */
struct dump_cache {
    struct module_pool modules;
    struct pause_ledger *pauses; /* NULL for a core */
    struct hash_map long_stacks; /* the processes whose stacks have needed a higher limit */
};

void dump_cache_free(struct dump_cache *cache);

struct process_job {
    const struct dump_options *options;
    int64_t deadline;
    struct target *target;
    struct dump_cache *cache;
    struct diagnosis *diagnosis; /* or NULL */
    struct report *report;
    /* Or NULL. A thread that has not run since is taken from there, and no findings are sought. */
    const struct report *earlier;
};

/* Appends the process to the report, or leaves the report as it was. */
MUST_CHECK struct error *dump_process(const struct process_job *job);
