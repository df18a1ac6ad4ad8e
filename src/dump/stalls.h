/* Whether a runtime holds up its program. Any runtime does so for a moment, so it takes samples. */
#pragma once

#include "dump/resample.h"

/* Adds `runtime_stall` findings, and the share of time in collection to the vitals. */
void find_stalls(const struct process_job *job, process_dumper *dump_again);
