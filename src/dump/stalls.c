#include "dump/stalls.h"

#include "base/clock.h"
#include "report/finding_types.h"
#include "runtimes/known_names.h"

#define WATCHING_TIME SECOND
#define TIME_BETWEEN_SAMPLES (30 * MILLISECOND)
#define LEAST_SAMPLES 5
/* A slow sample may have waited for threads to stand still, as they do in a collection. */
#define LEAST_SLOW_SAMPLES 10
/* With less, the program still gets a useful share of the time. */
#define STALLED_PERCENT 80
#define FULL_HEAP_PERCENT 90
/* Each costs WATCHING_TIME if it is stalled. */
#define MOST_PROCESSES 2

struct tally {
    unsigned samples, collecting, suspending;
    bool is_enough;
    int64_t lasted;
};

static const struct observation *observed(const struct report_process *process,
                                          enum observation_kind kind)
{
    VECTOR_EACH (seen, &process->observed.list)
        if (seen->kind == kind)
            return seen;
    return NULL;
}

static bool is_in_collector(const struct report_process *process, const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames) {
        struct frame_names names = report_frame_names(process, frame);
        if (frame->role == FRAME_OWN)
            return false;
        if (is_collector_frame(&names))
            return true;
    }
    return false;
}

/* A collector that runs beside the program stalls it only if none of the program's code runs. */
static bool is_collecting(const struct report_process *process)
{
    bool any_collects = false;
    VECTOR_EACH (thread, &process->threads) {
        const struct report_stack *stack = report_stack_at(process, thread->stack);
        if (thread->state != THREAD_RUNNING || !stack)
            continue;
        bool collects = is_in_collector(process, stack);
        if (!collects && stack->has_own_frames)
            return observed(process, RUNTIME_COLLECTS);
        any_collects |= collects;
    }
    return any_collects || observed(process, RUNTIME_COLLECTS);
}

static bool waits_for_same_thread(const struct observation *first, const struct observation *later)
{
    for (size_t i = 0; first && later && first->tasks.list.count && i < later->tasks.list.count;
         i++)
        if (later->tasks.list.items[i].tid == first->tasks.list.items->tid)
            return true;
    return false;
}

static unsigned misses_in(const struct tally *tally)
{
    return tally->samples - MAX(tally->collecting, tally->suspending);
}

/* A healthy runtime is soon seen to let its program run, and costs only a few samples. */
static bool may_be_stalled(const struct tally *tally)
{
    return misses_in(tally) < 3 + tally->samples * (100 - STALLED_PERCENT) / 100;
}

static void add_sample(const struct process_job *job, process_dumper *dump_again,
                       const struct report_process *process, struct tally *tally)
{
    struct report again = resample(job, dump_again, process->pid);
    const struct report_process *now = again.processes.items;
    tally->samples++;
    tally->collecting += now && is_collecting(now);
    tally->suspending += now && waits_for_same_thread(observed(process, RUNTIME_SUSPENDS),
                                                      observed(now, RUNTIME_SUSPENDS));
    report_free(&again);
    clock_sleep(may_be_stalled(tally) ? TIME_BETWEEN_SAMPLES : 0);
}

static struct tally watch(const struct process_job *job, process_dumper *dump_again,
                          const struct report_process *process)
{
    struct tally tally = {0};
    int64_t began = clock_now(), room = job->deadline - SECOND - began;
    while (may_be_stalled(&tally) && !deadline_passed(began + MIN(WATCHING_TIME, room)))
        add_sample(job, dump_again, process, &tally);
    tally.is_enough = tally.samples >= LEAST_SAMPLES;
    // A large process, or a slow machine, gives too few in that time.
    while (!tally.is_enough && !misses_in(&tally) && !deadline_passed(began + room / 2)) {
        add_sample(job, dump_again, process, &tally);
        tally.is_enough = tally.samples >= LEAST_SLOW_SAMPLES && !misses_in(&tally);
    }
    tally.lasted = clock_now() - began;
    return tally;
}

static struct task_ref *refs_to(struct report *report, int index, const struct task_ids *ids)
{
    struct task_ref *refs = arena_alloc(&report->arena, (ids->list.count + 1) * sizeof(*refs));
    for (size_t i = 0; i < ids->list.count; i++)
        refs[i] = (struct task_ref){index, report->processes.items[index].pid,
                                    ids->list.items[i].tid, ids->list.items[i].fiber};
    return refs;
}

/* It explains all other waits of its process, so it comes first. */
static void add_finding(struct report *report, int index, const struct observation *seen,
                        int64_t lasted)
{
    struct finding finding = finding_of_kind(FINDING_RUNTIME_STALL);
    finding.stall = seen->kind == RUNTIME_COLLECTS ? STALL_COLLECTION : STALL_SUSPENSION;
    finding.holds_up = HOLDS_UP_WORK;
    finding.evidence = seen->evidence;
    finding.duration = lasted;
    finding.tasks = refs_to(report, index, &seen->tasks);
    finding.task_count = seen->tasks.list.count;
    finding.blocked = refs_to(report, index, &seen->waiters);
    finding.blocked_count = seen->waiters.list.count;
    if (!finding.task_count && !finding.blocked_count) {
        const struct report_process *process = &report->processes.items[index];
        finding.blocked[finding.blocked_count++] =
            (struct task_ref){index, process->pid, process->threads.items->tid};
    }
    summarize_finding(report, &finding);
    vector_push(&report->findings, finding);
    struct finding *all = report->findings.items;
    memmove(all + 1, all, (report->findings.count - 1) * sizeof(*all));
    *all = finding;
}

void find_stalls(const struct process_job *job, process_dumper *dump_again)
{
    size_t watched = 0;
    VECTOR_EACH (process, &job->report->processes) {
        struct heap_use *heap = &process->vitals.heap;
        const struct observation *collection = observed(process, RUNTIME_COLLECTS),
                                 *suspension = observed(process, RUNTIME_SUSPENDS);
        // Between two collections the program runs for a moment.
        bool is_full = heap->limit && heap->used >= heap->limit / 100 * FULL_HEAP_PERCENT;
        if ((!suspension && !is_full && !is_collecting(process)) || watched++ >= MOST_PROCESSES)
            continue;
        struct tally tally = watch(job, dump_again, process);
        if (!tally.is_enough)
            continue;
        heap->has_share = true;
        heap->share = 100 * tally.collecting / tally.samples;
        int index = (int)(process - job->report->processes.items);
        if (suspension && tally.suspending == tally.samples)
            add_finding(job->report, index, suspension, tally.lasted);
        else if (heap->share >= STALLED_PERCENT && may_be_stalled(&tally))
            add_finding(job->report, index, collection ?: &(struct observation){RUNTIME_COLLECTS},
                        tally.lasted);
    }
}
