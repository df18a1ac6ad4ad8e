#include "dump/resample.h"

struct dump_options options_for_sample(const struct dump_options *full, bool with_fibers)
{
    struct dump_options options = *full;
    options.runtimes.is_sample = true;
    options.runtimes.fibers = with_fibers ? full->runtimes.fibers : FIBERS_NONE;
    options.runtimes.plugin_count = with_fibers ? full->runtimes.plugin_count : 0;
    options.args = false;
    options.progress = NULL;
    options.capture.stop = options.capture.stop == STOP_ALL ? STOP_SAFE : options.capture.stop;
    return options;
}

struct report resample(const struct process_job *job, process_dumper *dump_again, pid_t pid)
{
    struct dump_options options = options_for_sample(job->options, false);
    struct report again = {0};
    error_free(dump_again((struct process_job){&options, job->deadline, .cache = job->cache,
                                               .report = &again, .earlier = job->report},
                          pid));
    return again;
}
