/* Stuck or only slow: compares dumps of one process, and adds `stuck` findings. */
#pragma once

#include "report/check.h"

/*
 * For each process of which the report holds several dumps, in any order: adds findings about the
 * tasks of its latest dump, in place of the `stuck` findings that those dumps came with, and gives
 * that dump a profile of them all. Call it before the report is filtered.
 */
void diagnose_progress(struct report *report, const struct check_rules *rules);

/* The same for dumps that arrive one at a time. It holds a few words for each live task. */
struct progress;

/* Borrows the rules. */
struct progress *progress_new(const struct check_rules *rules);
const struct check_rules *progress_rules(const struct progress *progress);
/*
 * Compares a report with the one before it. A process that is not in it is forgotten. Returns
 * whether some task may be stuck, and has been watched too briefly to say so.
 */
bool progress_add(struct progress *progress, struct report *report);
/* Instead of that: adds the report to its processes' profiles, and no findings to it. */
void progress_sample(struct progress *progress, const struct report *report, bool has_fibers);
/* Gives each process that has been sampled its profile. */
void progress_add_profiles(const struct progress *progress, struct report *report);
void progress_free(struct progress *progress);
