#include "dump/loops.h"

#include "base/clock.h"
#include "diagnose/parties.h"
#include "report/shared_frames.h"

#define SAMPLING_TIME (400 * MILLISECOND)
#define MOST_SAMPLES 64
#define MOST_THREADS 2

static void sample(const struct process_job *job, process_dumper *dump_again,
                   const struct party *party)
{
    struct dump_options options = *job->options;
    options.runtimes.fibers = FIBERS_NONE;
    options.runtimes.plugin_count = 0;
    options.args = false;
    options.capture.stop = options.capture.stop == STOP_ALL ? STOP_SAFE : options.capture.stop;
    AUTO_VECTOR struct shared_frames shared = {0};
    shared_frames_add(&shared, party->stack);
    int64_t end = MIN(clock_now() + SAMPLING_TIME, job->deadline - SECOND);
    size_t samples = 0;
    for (size_t i = 0; i < MOST_SAMPLES && !deadline_passed(end); i++) {
        struct report again = {0};
        struct process_job quick = {&options, job->deadline, .cache = job->cache, .report = &again};
        error_free(dump_again(quick, party->process->pid));
        VECTOR_EACH (process, &again.processes)
            pause_add(&((struct report_process *)party->process)->pause, process->pause);
        struct party same;
        if (party_find(&again, &(struct task_ref){.tid = party->thread->tid}, &same) &&
            same.stack && same.stack->end == party->stack->end) {
            shared_frames_add(&shared, same.stack);
            samples++;
        }
        report_free(&again);
    }
    const struct report_frame *frame =
        samples ? shared_frames_deepest(&shared, party->stack) : NULL;
    if (frame)
        ((struct report_thread *)party->thread)->loops_in =
            (struct source_place){frame->function, frame->file, frame->line};
}

void find_loops(const struct process_job *job, process_dumper *dump_again)
{
    size_t sampled = 0;
    VECTOR_EACH (finding, &job->report->findings) {
        struct party holder;
        if (!same_string(finding->kind, "pileup") ||
            !party_find(job->report, finding->tasks, &holder) || !holder.thread ||
            holder.thread->state != THREAD_RUNNING || !holder.stack || sampled++ >= MOST_THREADS)
            continue;
        sample(job, dump_again, &holder);
        finding->summary = summarize_finding(job->report, finding);
    }
}
