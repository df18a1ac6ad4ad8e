#include "dump/resample.h"

struct report resample(const struct process_job *job, process_dumper *dump_again, pid_t pid)
{
    struct dump_options options = *job->options;
    options.runtimes.fibers = FIBERS_NONE;
    options.runtimes.plugin_count = 0;
    options.args = false;
    options.capture.stop = options.capture.stop == STOP_ALL ? STOP_SAFE : options.capture.stop;
    struct report again = {0};
    error_free(dump_again(
        (struct process_job){&options, job->deadline, .cache = job->cache, .report = &again}, pid));
    return again;
}
