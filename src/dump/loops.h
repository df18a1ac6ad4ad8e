/* Where a running thread that holds others up is looping. One stack cannot tell. */
#pragma once

#include "dump/resample.h"

/* Sets `loops_in` for the running causes of the report's pile-ups, by sampling for a moment. */
void find_loops(const struct process_job *job, process_dumper *dump_again);
