/* Stuck or only slow: compares dumps of one process, and adds `stuck` findings. */
#pragma once

#include "report/report.h"

/*
 * For each process of which the report holds several dumps, in any order: adds findings about the
 * tasks of its latest dump, in place of the `stuck` findings that those dumps came with. Call it
 * before the report is filtered.
 */
void diagnose_progress(struct report *report);

/* The same for dumps that arrive one at a time. It holds a few words for each live task. */
struct progress;

struct progress *progress_new(void);
/* Compares a report with the one before it. A process that is not in it is forgotten. */
void progress_add(struct progress *progress, struct report *report);
void progress_free(struct progress *progress);
