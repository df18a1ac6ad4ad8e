/* Processes that should all be doing the same: the ranks of a job, or the workers of a server. */
#pragma once

#include "base/text.h"
#include "report/group/process_list.h"

/*
 * "ranks 0-1,3 in MPI_Barrier; rank 2 in MPI_Recv". Without ranks it names a process that differs
 * from all its equals, if there is one.
 */
void describe_peers_at_work(struct text *text, const struct process_list *processes);
