/* From a snapshot, its tasks and their names to a process of the report. */
#pragma once

#include "report/report.h"
#include "symbolize/stack_names.h"
#include "target/target.h"

struct report_input {
    const struct target *target;
    const struct snapshot *snapshot;
    struct tasks *tasks; /* built in the report's arena. Its fibers are taken. */
    const struct stack_names *names;
    const struct module *executable; /* or NULL */
    const struct warnings *warnings;
    bool shows_secrets;
};

/*
 * Appends a process whose threads and fibers are in the order of the snapshot's and the tasks'. Its
 * only waits are those that the runtimes gave: src/diagnose adds the rest.
 */
void report_add_process(struct report *report, const struct report_input *input);
