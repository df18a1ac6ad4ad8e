/* What stands between the findings and the stacks. */
#pragma once

#include "format/text/parts.h"
#include "report/group/process_list.h"

/* The overview, and the command that dumps the holders which the report only names. */
void print_summary(struct printer *printer, const struct report *report,
                   const struct process_list *shown);
/* A line for each process that is stopped, or whose program is no longer the file at its path. */
void print_alerts(struct printer *printer, const struct process_list *shown);
