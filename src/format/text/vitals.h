/* The vital signs, on a line that is printed only if one of them tells something. */
#pragma once

#include "format/text/parts.h"
#include "report/group/process_list.h"

void print_vitals(struct printer *printer, const struct report_process *process, bool with_name);
/* Those of the first few processes that have any. */
void print_all_vitals(struct printer *printer, const struct process_list *processes);
