#include "report/finding_types.h"

#include "report/describe.h"
#include "report/frame_roles.h"
#include "report/ownerless.h"
#include "report/task_view.h"

#include <inttypes.h>

#define MAX_SUMMARIZED 5

static bool lists_holder(const struct report *report, const struct finding *finding)
{
    struct task_view waiter;
    if (!finding_is(finding, ENDS_IN_HOLDER) || finding->task_count < 2 ||
        !task_view_find(report, finding->tasks, &waiter) || !waiter.wait ||
        !waiter.wait->holder_count)
        return false;
    const struct holder *holder = waiter.wait->holders;
    const struct task_ref *last = &finding->tasks[finding->task_count - 1];
    return holder->pid == last->pid &&
           (holder->any_thread || holder->fiber || holder->tid == last->tid);
}

struct task_refs finding_waiters(const struct report *report, const struct finding *finding)
{
    if (finding_is(finding, WAITERS_ARE_BLOCKED))
        return (struct task_refs){finding->blocked, finding->blocked_count};
    return (struct task_refs){finding->tasks, finding->task_count - lists_holder(report, finding)};
}

static size_t count_processes(const struct finding *finding)
{
    struct hash_map seen = {0};
    for (size_t i = 0; i < finding->task_count; i++)
        hash_map_put(&seen, (uint64_t)finding->tasks[i].process, 1);
    size_t count = seen.count;
    hash_map_free(&seen);
    return count;
}

static void describe_cycle(struct text *text, const struct report *report,
                           const struct finding *finding)
{
    const char *noun = "fiber";
    size_t fibers = 0, processes = count_processes(finding);
    for (size_t i = 0; i < finding->task_count; i++)
        if (finding->tasks[i].fiber && !fibers++)
            noun = task_noun(report, &finding->tasks[i]);
    size_t threads = finding->task_count - fibers;
    if (finding->task_count == 1) {
        text_printf(text, " of a %s with itself", fibers ? noun : "thread");
        return;
    }
    text_add(text, " between ");
    if (processes == finding->task_count) {
        describe_count(text, processes, "process", "processes");
        return;
    }
    if (threads)
        describe_count(text, threads, "thread", "threads");
    if (threads && fibers)
        text_add(text, " and ");
    if (fibers)
        describe_fibers(text, fibers, noun);
    if (processes > 1)
        text_printf(text, " in %zu processes", processes);
}

static bool is_standstill(const struct report *report, const struct finding *finding)
{
    struct task_view view;
    for (size_t i = 0; i < MIN(finding->task_count, MAX_SUMMARIZED); i++)
        if (task_view_find(report, &finding->tasks[i], &view) && view.wait &&
            !view.wait->holder_count)
            return true;
    return false;
}

void describe_finding_subtitle(struct text *text, const struct report *report,
                               const struct finding *finding)
{
    if (finding->kind != FINDING_DEADLOCK)
        text_add(text, finding_types[finding->kind].subtitle ?: "");
    else if (is_standstill(report, finding))
        text_add(text, ": no thread is left that could end the wait");
    else
        describe_cycle(text, report, finding);
}

static void summarize_pileup(struct text *text, const struct report *report,
                             const struct finding *finding)
{
    struct task_view waiter, holder;
    if (!finding->blocked_count || !finding->task_count ||
        !task_view_find(report, finding->blocked, &waiter) ||
        !task_view_find(report, finding->tasks, &holder) || !waiter.wait ||
        !waiter.wait->holder_count) {
        text_printf(text, "%zu tasks wait for one lock", finding->blocked_count);
        return;
    }
    describe_fibers(text, finding->blocked_count, task_noun(report, finding->blocked));
    text_add(text, finding->blocked_count == 1 ? " waits" : " wait");
    if (waiter.wait->object)
        text_printf(text, " for %s", waiter.wait->object);
    else if (!waiter.wait->address)
        text_printf(text, " for the %s", waiter.wait->kind);
    else
        text_printf(text, " for %s 0x%" PRIx64, waiter.wait->kind, waiter.wait->address);
    text_add(text, same_string(waiter.wait->relation, QUEUED_BEHIND) ? "; ahead of them, "
                   : wait_is_certain(waiter.wait) || waiter.wait->holders->any_thread
                       ? "; its holder "
                       : "; its probable holder ");
    if (holder.thread && report->processes.count == 1 &&
        same_string(thread_name(holder.thread), holder.process->name))
        text_printf(text, "%d", holder.thread->tid);
    else
        describe_task_name(text, &holder, report->processes.count > 1);
    text_add_char(text, ' ');
    describe_task_wait(text, &holder);
    struct source_place place = task_place(&holder);
    if (place.function) {
        text_add(text, holder.wait ? ", in " : " in ");
        describe_place(text, place);
    }
}

static void summarize_waits(struct text *text, const struct report *report,
                            const struct finding *finding)
{
    text_add(text, finding->certain || finding_is(finding, DESCRIBES) ? "" : "possible ");
    for (const char *at = finding->name; *at; at++)
        text_add_char(text, (char)(*at == '_' ? ' ' : *at));
    if (finding->kind == FINDING_DEADLOCK)
        describe_finding_subtitle(text, report, finding);
    bool with_process = count_processes(finding) > 1;
    size_t waiters = finding->task_count - lists_holder(report, finding);
    size_t skipped_to = waiters - finding_is(finding, ENDS_IN_CAUSE);
    for (size_t i = 0; i < finding->task_count; i++) {
        struct task_view view;
        if (i == MAX_SUMMARIZED && i < skipped_to)
            text_printf(text, "; and %zu more", skipped_to - i);
        if ((i >= MAX_SUMMARIZED && i < skipped_to) ||
            !task_view_find(report, &finding->tasks[i], &view))
            continue;
        text_add(text, i ? "; " : ": ");
        describe_task_name(text, &view, with_process);
        text_add_char(text, ' ');
        (i < waiters ? describe_task_wait : describe_suspension)(text, &view);
    }
}

static void summarize_stuck(struct text *text, const struct report *report,
                            const struct finding *finding)
{
    struct task_view first = {0};
    bool is_one = finding->task_count && task_view_find(report, finding->tasks, &first) &&
                  finding->task_count == 1;
    if (is_one) {
        text_add(text, first.fiber ? "" : "thread ");
        describe_task_name(text, &first, false);
    } else {
        describe_fibers(text, finding->task_count,
                        finding->task_count ? task_noun(report, finding->tasks) : "task");
    }
    bool spins = same_string(finding->motion, "spinning");
    bool has_slept = first.thread && first.thread->has_asleep &&
                     first.thread->asleep + MILLISECOND >= finding->duration;
    text_add(text, is_one ? " has " : " have ");
    text_add(text, spins ? "been running in the same place for "
                   : same_string(finding->motion, "retrying") ? "woken only to wait again for "
                   : same_string(finding->motion, "awake")    ? "served no client for "
                   : finding->certain || has_slept            ? "not run for at least "
                                                   : "been seen waiting in one place for ");
    text_add_duration(text, finding->duration);
    const struct report_frame *frame = first.stack && first.stack->frames.count
                                           ? telling_frame(first.stack) ?: first.stack->frames.items
                                           : NULL;
    struct source_place place =
        spins && first.thread ? first.thread->loops_in : place_of_frame(first.stack, frame);
    if (place.function) {
        text_add(text, ", in ");
        describe_place(text, place);
    }
    if (!spins && first.wait && first.wait->description) {
        text_add(text, is_one ? "; it " : "; the first ");
        describe_task_wait(text, &first);
    }
    if (finding->evidence)
        text_printf(text, "; %s", finding->evidence);
}

// clang-format off
const struct finding_type finding_types[] = {
    [FINDING_DEADLOCK] = {"deadlock", PROVES_HANG | FAILS_AFTER_TIME | LISTS_WAITS | IS_SEQUENCE,
                          NULL, summarize_waits},
    [FINDING_ABANDONED_LOCK] = {"abandoned_lock", PROVES_HANG | FAILS_AFTER_TIME | LISTS_WAITS,
                                ": its owner is gone", summarize_waits},
    [FINDING_SUSPENDED_HOLDER] = {"suspended_holder", FAILS_AFTER_TIME | LISTS_WAITS | ENDS_IN_HOLDER,
                                  NULL, summarize_waits},
    [FINDING_PILEUP] = {"pileup", DESCRIBES | FAILS_AFTER_TIME | WAITERS_ARE_BLOCKED,
                        NULL, summarize_pileup},
    [FINDING_CHAIN] = {"chain", DESCRIBES | LISTS_WAITS | IS_SEQUENCE | ENDS_IN_CAUSE,
                       ": each waits for the next", summarize_waits},
    [FINDING_STUCK] = {"stuck", FAILS_AFTER_TIME, NULL, summarize_stuck},
    [FINDING_POOL_EXHAUSTED] = {"pool_exhausted", PROVES_HANG | DESCRIBES | FAILS_AFTER_TIME | SHOWS_TASKS | IS_CONDITION,
                                NULL, summarize_pool},
    [FINDING_ABANDONED_WAIT] = {"abandoned_wait", PROVES_HANG | FAILS_AFTER_TIME,
                                NULL, summarize_abandoned_wait},
    [FINDING_RUNTIME_STALL] = {"runtime_stall", DESCRIBES | FAILS_AFTER_TIME | IS_CONDITION,
                               NULL, summarize_stall},
    [FINDING_EXIT_BLOCKED] = {"exit_blocked", DESCRIBES | FAILS_AFTER_TIME | SHOWS_TASKS | IS_CONDITION,
                              NULL, summarize_blocked_exit},
    [FINDING_UNKNOWN] = {NULL, 0, NULL, summarize_waits},
};
// clang-format on

enum finding_kind finding_kind_named(const char *name)
{
    enum finding_kind kind = 0;
    while (kind < FINDING_UNKNOWN && !same_string(name, finding_types[kind].name))
        kind++;
    return kind;
}

void summarize_finding(struct report *report, struct finding *finding)
{
    AUTO_TEXT struct text text = {0};
    finding_types[finding->kind].summarize(&text, report, finding);
    finding->summary = arena_strdup(&report->arena, text_string(&text));
}
