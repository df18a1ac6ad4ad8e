/* From live processes to a report. */
#pragma once

#include "capture/capture.h"
#include "report/report.h"
#include "runtimes/runtime.h"

enum unwinder_choice { UNWINDER_LIBDW, UNWINDER_LIBUNWIND };

struct dump_options {
    struct capture_options capture;
    struct runtime_options runtimes;
    enum unwinder_choice unwinder;
    int64_t timeout;
    bool children;
    const char *debuginfo_path; /* or NULL */
    bool debuginfod;
    /* Shows one line of progress, or clears it given NULL. May be NULL. */
    void (*progress)(const char *line);
};

/* Reads each file's symbol tables once, and keeps them for as long as every dump uses them. */
struct dumper;

/* Borrows options. */
struct dumper *dumper_new(const struct dump_options *options);
void dumper_free(struct dumper *dumper);

/*
 * Fills an empty report with the processes that have these process or thread IDs, diagnosed. Fails
 * only if none could be read; any other gets a warning. The caller frees the report either way.
 */
MUST_CHECK struct error *dumper_dump(struct dumper *dumper, const pid_t *ids, size_t id_count,
                                     struct report *report);

/* The same for a core file. `executable` overrides the path that the core gives, or is NULL. */
MUST_CHECK struct error *dump_core(const struct dump_options *options, const char *path,
                                   const char *executable, struct report *report);
