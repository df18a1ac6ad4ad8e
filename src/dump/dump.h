/* From live processes to a report. */
#pragma once

#include "dump/options.h"
#include "report/report.h"

/* Reads each file's symbol tables once, and keeps them for as long as every dump uses them. */
struct dumper;

/* Borrows options. Make it before the worker, so that the stops of one that dies still count. */
struct dumper *dumper_new(const struct dump_options *options);
void dumper_free(struct dumper *dumper);
/* A report counts the stops of all dumps since the last call. */
void dumper_forget_pauses(struct dumper *dumper);

/* A quicker dump, of which only the tasks' places and waits count. It has no findings. */
struct sampling {
    const struct report *earlier; /* the last one; a thread that has not run since is not read */
    bool with_fibers;
};

/*
 * Fills an empty report with the processes that have these process or thread IDs, diagnosed. Fails
 * only if none could be read; any other gets a warning. The caller frees the report either way.
 * `sampling` is NULL for a whole dump.
 */
MUST_CHECK struct error *dumper_dump(struct dumper *dumper, const pid_t *ids, size_t id_count,
                                     const struct sampling *sampling, int64_t deadline,
                                     struct report *report);

/* The same for a core file. `executable` overrides the path that the core gives, or is NULL. */
MUST_CHECK struct error *dump_core(const struct dump_options *options, const char *path,
                                   const char *executable, int64_t deadline, struct report *report);
