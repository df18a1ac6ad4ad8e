#include "diagnose/progress/progress.h"

#include "diagnose/progress/profiler.h"
#include "diagnose/progress/stuck.h"

/* The first only starts the clock, and the last is shown anyway. */
#define LEAST_DUMPS_IN_PROFILE 3

/* Tells a process from any other, on any host. */
static struct key identity_of(const struct report_process *process)
{
    return (struct key){{(uint64_t)process->pid, process->start_ticks},
                        {process->host, process->boot_id}};
}

struct followed {
    struct history history;
    struct profiler *profiler; /* or NULL */
};

struct progress {
    const struct check_rules *rules;
    VECTOR(struct followed) processes;
    struct key_map by_identity; /* indexes into those */
};

struct progress *progress_new(const struct check_rules *rules)
{
    struct progress *progress = xcalloc(1, sizeof(*progress));
    progress->rules = rules;
    return progress;
}

const struct check_rules *progress_rules(const struct progress *progress)
{
    return progress->rules;
}

static void forget_all(struct progress *progress)
{
    VECTOR_EACH (followed, &progress->processes) {
        history_free(&followed->history);
        profiler_free(followed->profiler);
    }
    vector_free(&progress->processes);
    key_map_free(&progress->by_identity);
}

/* Afterwards its processes are the report's, in the same order. */
static void move_on(struct progress *progress, const struct report *report)
{
    struct progress next = {progress->rules};
    VECTOR_EACH (process, &report->processes) {
        struct followed followed = {0};
        const uint64_t *index = key_map_find(&progress->by_identity, identity_of(process));
        if (index) {
            followed = progress->processes.items[*index];
            progress->processes.items[*index] = (struct followed){0};
        }
        history_add(&followed.history, process);
        key_map_put(&next.by_identity, identity_of(process), next.processes.count);
        vector_push(&next.processes, followed);
    }
    forget_all(progress);
    *progress = next;
}

bool progress_add(struct progress *progress, struct report *report)
{
    move_on(progress, report);
    bool is_undecided = false;
    for (size_t i = 0; i < progress->processes.count; i++) {
        struct history *history = &progress->processes.items[i].history;
        history_time_conditions(history, report, (int)i);
        is_undecided |= add_stuck_findings(report, (int)i, history, progress->rules);
    }
    return is_undecided;
}

void progress_sample(struct progress *progress, const struct report *report, bool has_fibers)
{
    move_on(progress, report);
    for (size_t i = 0; i < progress->processes.count; i++) {
        struct followed *followed = &progress->processes.items[i];
        followed->profiler = followed->profiler ?: profiler_new();
        profiler_add(followed->profiler, report, (int)i, &followed->history, has_fibers);
    }
}

void progress_add_profiles(const struct progress *progress, struct report *report)
{
    for (size_t i = 0; i < report->processes.count; i++) {
        const uint64_t *index =
            key_map_find(&progress->by_identity, identity_of(&report->processes.items[i]));
        if (index && progress->processes.items[*index].profiler)
            profiler_finish(progress->processes.items[*index].profiler, report, (int)i, false);
    }
}

void progress_free(struct progress *progress)
{
    forget_all(progress);
    free(progress);
}

struct stored_dump {
    struct key identity;
    int64_t time;
    int index;
    VECTOR(struct finding) stuck; /* those that it came with */
};

static int compare_dumps(const void *left_dump, const void *right_dump)
{
    const struct stored_dump *left = left_dump, *right = right_dump;
    int order = key_compare(&left->identity, &right->identity);
    if (order)
        return order;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return left->index - right->index;
}

/* Moves the `stuck` findings out of the report, each to its dump. */
static void take_stuck_findings(struct report *report, struct stored_dump *dumps)
{
    size_t kept = 0;
    VECTOR_EACH (finding, &report->findings) {
        size_t process = finding->task_count ? (size_t)finding->tasks[0].process : SIZE_MAX;
        if (finding->kind == FINDING_STUCK && process < report->processes.count)
            vector_push(&dumps[process].stuck, *finding);
        else
            report->findings.items[kept++] = *finding;
    }
    report->findings.count = kept;
}

/* The dumps are those of one process, oldest first. */
static void compare_series(struct report *report, const struct stored_dump *dumps, size_t count,
                           const struct check_rules *rules)
{
    if (dumps[0].time == dumps[count - 1].time) {
        VECTOR_EACH (finding, &dumps[0].stuck)
            vector_push(&report->findings, *finding);
        return;
    }
    struct history history = {0};
    struct profiler *profiler = profiler_new();
    for (size_t i = 0; i < count; i++) {
        // The same file may have been given twice.
        if (i + 1 < count && dumps[i].time == dumps[i + 1].time)
            continue;
        history_add(&history, &report->processes.items[dumps[i].index]);
        history_time_conditions(&history, report, dumps[i].index);
        profiler_add(profiler, report, dumps[i].index, &history, true);
        VECTOR_EACH (finding, &dumps[i].stuck)
            history_recall(&history, finding, dumps[i].index);
    }
    add_stuck_findings(report, dumps[count - 1].index, &history, rules);
    // One that was taken with --for has a finer profile of its own.
    if (count >= LEAST_DUMPS_IN_PROFILE && !report->processes.items[dumps[count - 1].index].profile)
        profiler_finish(profiler, report, dumps[count - 1].index, true);
    profiler_free(profiler);
    history_free(&history);
}

void diagnose_progress(struct report *report, const struct check_rules *rules)
{
    size_t count = report->processes.count;
    if (count < 2)
        return;
    AUTO_FREE(struct stored_dump) dumps = xcalloc(count, sizeof(*dumps));
    for (size_t i = 0; i < count; i++) {
        const struct report_process *process = &report->processes.items[i];
        dumps[i] = (struct stored_dump){identity_of(process), process->time, (int)i};
    }
    take_stuck_findings(report, dumps);
    qsort(dumps, count, sizeof(*dumps), compare_dumps);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && key_compare(&dumps[end].identity, &dumps[first].identity) == 0)
            end++;
        compare_series(report, dumps + first, end - first, rules);
    }
    for (size_t i = 0; i < count; i++)
        vector_free(&dumps[i].stuck);
}
