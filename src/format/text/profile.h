/* The profiles of the processes that are shown. */
#pragma once

#include "format/text/parts.h"
#include "report/group/process_list.h"

/* Each is followed by an empty line. Of many processes it takes those that were most active. */
void print_profiles(struct printer *printer, const struct process_list *processes);
