/*
 * That a wait never ends does not make it a hang. Servers leak tasks and work on, and a program may
 * park a thread for good on purpose. So each finding says what it is known to hold up.
 */
#include "diagnose/ownerless/abandoned.h"

#include "report/finding_types.h"

#define MOST_HARMLESS 8

struct group {
    VECTOR(struct task_ref) members; /* in the report's arena */
    const struct observation *seen;
    struct task_view first;
};

struct judgement {
    struct inquiry *inquiry;
    VECTOR(struct group) groups;
    struct key_map abandoned; /* the tasks */
    struct key_map needed;    /* the tasks whose lock a thread waits for */
    bool is_serving, is_all_stuck;
};

static struct key key_of(const struct inquiry *inquiry, const struct task_view *view)
{
    struct task_ref ref = inquiry_ref(inquiry, view);
    return task_key(ref.pid, ref.tid, ref.fiber);
}

static void form_groups(struct judgement *judgement)
{
    struct inquiry *inquiry = judgement->inquiry;
    struct key_map by_place = {0};
    VECTOR_EACH (seen, &inquiry->process->observed.list) {
        for (size_t i = 0; seen->kind == WAIT_IS_ABANDONED && i < seen->tasks.list.count; i++) {
            struct task_view view;
            if (!inquiry_find(inquiry, seen->tasks.list.items[i], &view) || !view.wait ||
                key_map_find(&judgement->abandoned, key_of(inquiry, &view)))
                continue;
            key_map_put(&judgement->abandoned, key_of(inquiry, &view), true);
            // A party that has died explains even a deadlock.
            if ((!seen->evidence || seen->rests_on_standstill) &&
                inquiry_has_accused(inquiry, &view, LISTS_WAITS))
                continue;
            struct source_place own = task_place(&view);
            struct key place = {{own.line ?: (uintptr_t)view.stack, seen->is_proven, seen->is_owed,
                                 (uintptr_t)seen->evidence},
                                {own.function, view.wait->kind}};
            if (!key_map_find(&by_place, place)) {
                key_map_put(&by_place, place, judgement->groups.count);
                vector_push(&judgement->groups, (struct group){.seen = seen, .first = view});
            }
            struct group *group = &judgement->groups.items[*key_map_find(&by_place, place)];
            arena_push(&inquiry->report->arena, &group->members, inquiry_ref(inquiry, &view));
        }
    }
    key_map_free(&by_place);
}

static void survey_others(struct judgement *judgement)
{
    const struct inquiry *inquiry = judgement->inquiry;
    judgement->is_serving = inquiry_is_serving(inquiry);
    judgement->is_all_stuck = !judgement->is_serving;
    for (size_t i = 0; i < inquiry_task_count(inquiry); i++) {
        struct task_view view = task_view_at(inquiry->process, i);
        const struct wait *wait = view.wait;
        if (!wait || !view.stack || !view.stack->has_own_frames)
            continue;
        judgement->is_all_stuck &= wait->holder_count || wait_has(wait, WAIT_IDLE) ||
                                   key_map_find(&judgement->abandoned, key_of(inquiry, &view));
        if (view.thread && wait->class == WAIT_LOCK && wait->holder_count == 1 &&
            !wait_is_timed(wait) && wait_is_certain(wait))
            key_map_put(&judgement->needed,
                        task_key(wait->holders->pid, wait->holders->tid, wait->holders->fiber),
                        true);
    }
}

static const char *what_it_holds_up(const struct judgement *judgement, const struct group *group)
{
    const struct observation *seen = group->seen;
    // A server that has lost a worker serves on with the others.
    bool is_needed = group->first.thread && !judgement->inquiry->process->vitals.listener_count;
    bool hangs_thread = judgement->is_all_stuck || (is_needed && seen->is_owed);
    VECTOR_EACH (member, &group->members)
        hangs_thread =
            hangs_thread ||
            key_map_find(&judgement->needed, task_key(member->pid, member->tid, member->fiber));
    if (hangs_thread)
        return seen->is_proven ? NULL : HOLDS_UP_WORK;
    return group->first.wait->class == WAIT_LOCK || (seen->is_owed && !judgement->is_serving)
               ? HOLDS_UP_WORK
               : HOLDS_UP_NOTHING;
}

/* That no thread is left to end a wait says less than why. */
static void replace_standstill(struct findings *findings, struct finding *finding)
{
    VECTOR_EACH (other, &findings->list) {
        if (finding->certain && !finding->holds_up && other->rests_on_standstill &&
            other->task_count == 1 && other->kind == FINDING_DEADLOCK &&
            other->tasks->tid == finding->tasks->tid) {
            finding->blocked = other->blocked;
            finding->blocked_count = other->blocked_count;
            *other = findings->list.items[--findings->list.count];
            return;
        }
    }
}

void judge_abandoned_waits(struct inquiry *inquiry)
{
    struct judgement judgement = {inquiry};
    form_groups(&judgement);
    if (judgement.groups.count)
        survey_others(&judgement);
    size_t harmless = 0, left_out = 0;
    VECTOR_EACH (group, &judgement.groups) {
        struct finding finding = finding_of_kind(FINDING_ABANDONED_WAIT);
        finding.certain = group->seen->is_proven;
        finding.tasks = group->members.items;
        finding.task_count = group->members.count;
        finding.evidence = group->seen->evidence;
        finding.holds_up = what_it_holds_up(&judgement, group);
        finding.rests_on_standstill = group->seen->rests_on_standstill;
        finding.order = (unsigned)(group - judgement.groups.items);
        replace_standstill(inquiry->findings, &finding);
        if (finding_is_harmless(&finding) && harmless++ >= MOST_HARMLESS)
            left_out += finding.task_count;
        else
            inquiry_add(inquiry, finding);
    }
    if (left_out)
        warnings_add(&inquiry->process->warnings, WARNING_NOTE, "more_findings",
                     "the findings leave out %zu more tasks whose waits are abandoned", left_out);
    vector_free(&judgement.groups);
    key_map_free(&judgement.abandoned);
    key_map_free(&judgement.needed);
}
