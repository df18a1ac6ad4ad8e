/* Further quick dumps of a process that is in the report, for what one instant cannot tell. */
#pragma once

#include "dump/process.h"

/* Dumps the process with this ID once more, into job.report. */
typedef struct error *process_dumper(struct process_job job, pid_t id);

/* Those of a dump that is only one sample of many. */
struct dump_options options_for_sample(const struct dump_options *full, bool with_fibers);
/* Its threads alone, undiagnosed. The caller frees the report, which is empty after a failure. */
struct report resample(const struct process_job *job, process_dumper *dump_again, pid_t pid);
