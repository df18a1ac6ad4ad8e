/* From a snapshot and its walked stacks to a process of the report. */
#pragma once

#include "modules/module_set.h"
#include "report/report.h"

struct report_input {
    const struct target *target;
    const struct snapshot *snapshot;
    struct tasks *tasks; /* the threads' traces are not yet in its stack table, and get added */
    const struct module_set *modules;
    const struct code_sources *sources;
    const struct warnings *warnings;
};

/*
 * Appends a process whose threads and fibers are in the order of the snapshot's and the tasks'. It
 * refers to nothing of the input. Its waits say only what src/diagnose needs no evidence for.
 */
void report_add_process(struct report *report, struct report_input *input);
