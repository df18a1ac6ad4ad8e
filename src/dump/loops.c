#include "dump/loops.h"

#include "base/clock.h"
#include "report/finding_types.h"
#include "report/frame_roles.h"
#include "report/shared_frames.h"
#include "report/task_view.h"

#define SAMPLING_TIME (400 * MILLISECOND)
#define MOST_SAMPLES 64
#define MOST_THREADS 2

static void sample(const struct process_job *job, process_dumper *dump_again,
                   const struct task_view *view)
{
    AUTO_OWNER(struct shared_frames, list) shared = {0};
    shared_frames_add(&shared, view->stack);
    int64_t end = MIN(clock_now() + SAMPLING_TIME, job->deadline - SECOND);
    size_t samples = 0;
    for (size_t i = 0; i < MOST_SAMPLES && !deadline_passed(end); i++) {
        struct report again = resample(job, dump_again, view->process->pid);
        struct task_view same;
        if (task_view_find(&again, &(struct task_ref){.tid = view->thread->tid}, &same) &&
            same.stack && same.stack->end == view->stack->end) {
            shared_frames_add(&shared, same.stack);
            samples++;
        }
        report_free(&again);
    }
    const struct report_frame *frame = samples ? shared_frames_deepest(&shared, view->stack) : NULL;
    if (frame)
        ((struct report_thread *)view->thread)->loops_in = place_of_frame(view->stack, frame);
}

void find_loops(const struct process_job *job, process_dumper *dump_again)
{
    size_t sampled = 0;
    VECTOR_EACH (finding, &job->report->findings) {
        struct task_view holder;
        if (finding->kind != FINDING_PILEUP ||
            !task_view_find(job->report, finding->tasks, &holder) || !holder.thread ||
            holder.thread->state != THREAD_RUNNING || !holder.stack || sampled++ >= MOST_THREADS)
            continue;
        sample(job, dump_again, &holder);
        summarize_finding(job->report, finding);
    }
}
