/* The warnings of many processes as one short list, in which each says where it comes from. */
#pragma once

#include "report/group/process_list.h"

/* Appends each message once, with the processes that have it if the list has several. */
void gather_process_warnings(const struct process_list *processes, struct warnings *gathered);
/* Dumps that are not shown still make the exit status 1, so a warning has to say why. */
void warn_of_earlier_dumps(const struct report *report, const struct process_list *latest,
                           struct warnings *gathered);
/* Both, for the latest dumps, and then the report's own warnings. */
void gather_warnings(const struct report *report, struct warnings *gathered);
