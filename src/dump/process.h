/* The pipeline for one process. */
#pragma once

#include "diagnose/diagnose.h"
#include "dump/dump.h"

/* What is worth keeping about a process from one dump to the next. It must not move. */
struct process_cache {
    struct module_set modules;
    struct debug_search debug_search;
    size_t stack_limit; /* what its stacks have needed, where their top is not known; or 0 */
};

struct process_job {
    const struct dump_options *options;
    int64_t deadline;
    struct target *target;
    struct process_cache *cache;
    struct diagnosis *diagnosis;
    struct report *report;
};

/* Appends the process to the report, or leaves the report as it was. */
MUST_CHECK struct error *dump_process(const struct process_job *job);
