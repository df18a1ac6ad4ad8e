/* The text report of stored dumps: of many processes, or of one at many times. */
#pragma once

#include "format/text_parts.h"
#include "report/classes.h"

/* Shows the stacks of each process's latest dump. */
void print_merged(struct printer *printer, const struct report *report);

/* Findings that differ only in their process, or in their dump, are printed once. */
void print_merged_findings(struct printer *printer, const struct report *report,
                           const struct process_list *latest);
/* "in server (pid 42) on node128", or "in 127 processes on node[001-127]". None is there twice. */
void describe_whereabouts(struct text *text, const struct process_list *processes);
