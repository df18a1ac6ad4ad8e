/*
 * Not having moved is no evidence of being stuck: an idle server does not move either. A task is
 * stuck if it gets nowhere while work waits for it, or while it burns CPU time.
 */
#include "diagnose/progress/stuck.h"

#include "diagnose/progress/demand.h"
#include "diagnose/progress/reasons.h"
#include "report/finding_types.h"
#include "report/frame_roles.h"

#define MAX_FINDINGS_PER_PROCESS 20
/* The times of sockets are only so exact. */
#define CLOCK_TICKS (20 * MILLISECOND)
#define IDLE_TASKS_NOTE "idle_tasks"
#define MORE_STUCK_NOTE "more_stuck_tasks"

/* Tasks of one sort, with one motion, in one place. */
struct group {
    VECTOR(const struct suspect *) members;
    VECTOR(struct task_ref) waiters; /* for the locks that they hold */
    int64_t lasted;                  /* the least of the members' */
    int64_t longest_waiter;
    bool is_in_own_code;
    size_t depth; /* a task in the middle of a job is deeper than one that waits for the next */
    bool is_stuck;
    bool keeps_clients;
    size_t order;
};

struct judgement {
    struct report *report;
    struct report_process *process;
    int index;
    const struct history *history;
    struct suspects suspects;
    VECTOR(struct group) groups;
    struct demand demand;
};

static const struct suspect *first_of(const struct group *group)
{
    return group->members.items[0];
}

static struct group *group_for(struct judgement *judgement, struct key_map *by_key,
                               const struct suspect *suspect, bool holds_up)
{
    const struct report_frame *loop = suspect_loop(suspect);
    const struct report_stack *stack = suspect->view.stack;
    struct key key = {{suspect->history->motion, suspect->ref.fiber != NULL,
                       loop ? 0 : suspect->history->place, suspect->reason, holds_up},
                      {loop ? loop->function : NULL}};
    if (!key_map_find(by_key, key)) {
        const struct report_frame *own = stack ? first_own_frame(stack, stack->frames.items) : NULL;
        key_map_put(by_key, key, judgement->groups.count);
        vector_push(&judgement->groups,
                    (struct group){.lasted = INT64_MAX,
                                   .is_in_own_code = own && own->role == FRAME_OWN,
                                   .depth = stack ? depth_in_code(stack) : 0,
                                   .order = judgement->groups.count});
    }
    return &judgement->groups.items[*key_map_find(by_key, key)];
}

static size_t count_lock_holders(const struct suspect *suspect)
{
    const struct wait *wait = suspect->view.wait;
    return suspect->reason == REASON_BLOCKED && wait && wait->class == WAIT_LOCK
               ? wait->holder_count
               : 0;
}

static struct key holder_key(const struct suspect *waiter, size_t index)
{
    const struct holder *holder = &waiter->view.wait->holders[index];
    return task_key(holder->pid, holder->tid, holder->fiber);
}

static void form_groups(struct judgement *judgement)
{
    struct key_map by_key = {0}, holders = {0}; // Each holder maps to its group's number, plus 1.
    VECTOR_EACH (waiter, &judgement->suspects.list)
        for (size_t i = 0; i < count_lock_holders(waiter); i++)
            key_map_put(&holders, holder_key(waiter, i), 0);
    VECTOR_EACH (suspect, &judgement->suspects.list) {
        struct key task = task_key(suspect->ref.pid, suspect->ref.tid, suspect->ref.fiber);
        bool holds_up = suspect->reason > REASON_BLOCKED && key_map_find(&holders, task);
        struct group *group = group_for(judgement, &by_key, suspect, holds_up);
        group->lasted = MIN(group->lasted, suspect->lasted);
        vector_push(&group->members, suspect);
        if (holds_up)
            key_map_put(&holders, task, group->order + 1);
    }
    VECTOR_EACH (waiter, &judgement->suspects.list) {
        for (size_t i = 0; i < count_lock_holders(waiter); i++) {
            uint64_t number = *key_map_find(&holders, holder_key(waiter, i));
            if (!number)
                continue;
            struct group *group = &judgement->groups.items[number - 1];
            vector_push(&group->waiters, waiter->ref);
            group->longest_waiter = MAX(group->longest_waiter, waiter->lasted);
        }
    }
    key_map_free(&by_key);
    key_map_free(&holders);
}

static int compare_groups(const void *left_group, const void *right_group)
{
    const struct group *left = left_group, *right = right_group;
    enum reason left_reason = first_of(left)->reason, right_reason = first_of(right)->reason;
    return compare_u64(MIN(left_reason, REASON_MAY_ASK), MIN(right_reason, REASON_MAY_ASK))
               ?: compare_u64(right->is_in_own_code, left->is_in_own_code)
               ?: compare_u64(left_reason == REASON_IDLE, right_reason == REASON_IDLE)
               ?: compare_u64(right->depth, left->depth)
               ?: compare_u64(left->order, right->order);
}

static bool has_run_within(const struct group *group, int64_t time)
{
    VECTOR_EACH (member, &group->members) {
        if (task_waited(&(*member)->view) - CLOCK_TICKS <= time)
            return true;
    }
    return false;
}

static size_t count_threads_that_ask(const struct judgement *judgement)
{
    size_t count = 0;
    VECTOR_EACH (group, &judgement->groups) {
        const struct task_view *view = &first_of(group)->view;
        if (view->thread && view->wait && wait_has(view->wait, WAIT_ASKS) &&
            first_of(group)->reason == REASON_ASKED &&
            has_run_within(group, judgement->history->traffic.unanswered.longest))
            count += group->members.count;
    }
    return count;
}

static bool is_ignored(const struct group *group, const struct key_map *ignored)
{
    VECTOR_EACH (member, &group->members)
        if (!are_all_ignored(ignored, &(*member)->ref, 1))
            return false;
    return true;
}

/* As for a pool's connections, which tasks in the same function of the program have taken. */
static bool waits_behind(const struct group *group, const struct group *ahead)
{
    const struct report_stack *stack = first_of(group)->view.stack,
                              *other = first_of(ahead)->view.stack;
    const struct report_frame *place = stack ? telling_frame(stack) : NULL,
                              *theirs = other ? telling_frame(other) : NULL;
    return place && theirs && place->function && same_string(place->function, theirs->function);
}

/* Returns whether the demand is accounted for. */
static bool blame_for_demand(struct judgement *judgement, const struct key_map *ignored)
{
    const struct group *likeliest = NULL;

    VECTOR_EACH (group, &judgement->groups) {
        enum reason reason = first_of(group)->reason;
        if (reason == REASON_IDLE ||
            (reason > REASON_ASKED && !has_run_within(group, judgement->demand.last_activity)))
            continue;
        // Any others were named only for want of it.
        if (!likeliest && is_ignored(group, ignored))
            return true;
        likeliest = likeliest ?: group;
        if (group == likeliest || waits_behind(group, likeliest))
            group->keeps_clients = true;
    }
    return likeliest;
}

/* Whether nobody has been served is known from the dumps, and from the sleep of those to blame. */
static int64_t time_unserved(const struct judgement *judgement, int64_t lasted)
{
    const struct history *history = judgement->history;
    return MIN(judgement->demand.longest,
               MAX(history->time - history->last_served, history->was_seen_serving ? 0 : lasted));
}

static void describe_evidence(struct text *text, const struct judgement *judgement,
                              const struct group *group)
{
    const struct suspect *first = first_of(group);
    if (first->reason == REASON_SPINS) {
        text_add(text, group->members.count > 1 ? "the first has used " : "it has used ");
        text_add_duration(text, first->history->used);
        text_add(text, group->keeps_clients ? " of CPU time"
                                            : " of CPU time, and the process has moved no bytes");
    } else if (!group->keeps_clients && first->view.wait && first->view.wait->unanswered) {
        text_add(text, "no answer has come for ");
        text_add_duration(text, first->view.wait->unanswered);
    }
    if (group->keeps_clients) {
        text_add(text, text->length ? "; " : "");
        describe_demand(text, &judgement->history->traffic,
                        time_unserved(judgement, group->lasted));
    }
}

static void add_finding(struct judgement *judgement, const struct group *group)
{
    struct arena *arena = &judgement->report->arena;
    const struct suspect *first = first_of(group);
    enum motion motion = first->history->motion;
    struct finding finding = finding_of_kind(FINDING_STUCK);
    finding.certain = motion == MOTION_STILL &&
                      (group->is_stuck || group->waiters.count || first->reason == REASON_ASKED);
    // A task may have idled for long before anyone wanted it or its lock.
    int64_t wanted = MAX(group->longest_waiter,
                         group->keeps_clients ? time_unserved(judgement, group->lasted) : 0);
    finding.duration = MIN(group->lasted, group->is_stuck ? INT64_MAX : wanted);
    finding.motion = motion == MOTION_SPINNING   ? "spinning"
                     : motion == MOTION_RETRYING ? "retrying"
                     : motion == MOTION_UNKNOWN  ? "awake"
                                                 : "still";
    finding.tasks = arena_alloc(arena, group->members.count * sizeof(*finding.tasks));
    VECTOR_EACH (member, &group->members)
        finding.tasks[finding.task_count++] = (*member)->ref;
    if (!group->is_stuck && !group->keeps_clients) {
        finding.blocked_count = group->waiters.count;
        finding.blocked = arena_copy(arena, group->waiters.items,
                                     group->waiters.count * sizeof(*finding.blocked));
    }
    AUTO_TEXT struct text evidence = {0};
    describe_evidence(&evidence, judgement, group);
    finding.evidence = arena_strdup(arena, evidence.bytes);
    const struct report_frame *loop = suspect_loop(first);
    if (loop)
        ((struct report_thread *)first->view.thread)->loops_in =
            place_of_frame(first->view.stack, loop);
    summarize_finding(judgement->report, &finding);
    vector_push(&judgement->report->findings, finding);
}

/* The clients wait all the same where no task stands out, as when its threads keep moving. */
static void blame_first_thread(struct judgement *judgement)
{
    const struct report_process *process = judgement->process;
    const struct report_thread *thread = process->threads.items;
    struct suspect suspect = {
        {judgement->index, process->pid, thread->tid},
        {process, thread, NULL, thread->wait, report_stack_at(process, thread->stack)},
        &(struct task_history){MOTION_UNKNOWN},
        REASON_IDLE,
        judgement->history->time - judgement->history->last_served};
    if (judgement->suspects.list.count && judgement->suspects.list.items->view.thread == thread &&
        process->threads.count == 1)
        suspect = *judgement->suspects.list.items;
    AUTO_OWNER(struct group, members) group = {.lasted = suspect.lasted, .keeps_clients = true};
    vector_push(&group.members, &suspect);
    add_finding(judgement, &group);
}

/* A stored dump may have the notes of an earlier comparison. */
static void drop_notes(struct warnings *warnings)
{
    struct warnings kept = {0};
    VECTOR_EACH (warning, &warnings->list)
        if (!string_in(warning->code, LIST(IDLE_TASKS_NOTE, MORE_STUCK_NOTE)))
            warnings_add(&kept, warning->effect, warning->code, "%s", warning->message);
    warnings_free(warnings);
    *warnings = kept;
}

/* Where the kernel does not say how long a finding's tasks have slept, the dumps do. */
static void extend_durations(struct report *report, int process_index,
                             const struct history *history)
{
    VECTOR_EACH (finding, &report->findings) {
        bool is_pileup = finding_is(finding, WAITERS_ARE_BLOCKED);
        const struct task_ref *tasks = is_pileup ? finding->blocked : finding->tasks;
        int64_t least = INT64_MAX, most = 0;
        for (size_t i = 0; i < (is_pileup ? finding->blocked_count : finding->task_count); i++) {
            if (tasks[i].process != process_index)
                continue;
            int64_t time = history_time_without_progress(history, tasks[i].tid, tasks[i].fiber);
            least = MIN(least, time);
            most = MAX(most, time);
        }
        if (least != INT64_MAX && !finding->motion && !finding_is(finding, IS_CONDITION))
            finding->duration = MAX(finding->duration, is_pileup ? most : least);
    }
}

static bool is_stuck_by_itself(const struct judgement *judgement, const struct group *group,
                               bool strict)
{
    const struct history *history = judgement->history;
    enum reason reason = first_of(group)->reason;
    return reason <= REASON_BLOCKED || (strict && reason == REASON_ASKED) ||
           (strict && reason == REASON_MAY_ASK && !history->has_worked &&
            !history->has_moved_bytes);
}

bool add_stuck_findings(struct report *report, int index, const struct history *history,
                        const struct check_rules *rules)
{
    struct report_process *process = &report->processes.items[index];
    struct judgement judgement = {report, process, index, history};
    extend_durations(report, index, history);
    find_suspects(report, index, history, &judgement.suspects);
    form_groups(&judgement);
    vector_sort(&judgement.groups, compare_groups);
    judgement.demand =
        demand_of(report, index, history, count_threads_that_ask(&judgement), rules->strict);
    struct key_map ignored = {0};
    if (judgement.demand.longest)
        find_ignored_tasks(report, index, rules, &ignored);
    if (judgement.demand.longest && process->threads.count &&
        !blame_for_demand(&judgement, &ignored))
        blame_first_thread(&judgement);
    key_map_free(&ignored);

    drop_notes(&process->warnings);
    size_t idle = 0, named = 0, left_out = 0;
    VECTOR_EACH (group, &judgement.groups) {
        group->is_stuck = is_stuck_by_itself(&judgement, group, rules->strict);
        if (!group->is_stuck && !group->keeps_clients && !group->waiters.count)
            idle += first_of(group)->history->motion != MOTION_SPINNING;
        else if (named++ >= MAX_FINDINGS_PER_PROCESS)
            left_out += group->members.count;
        else
            add_finding(&judgement, group);
        vector_free(&group->members);
        vector_free(&group->waiters);
    }
    if (idle)
        warnings_add(&process->warnings, WARNING_NOTE, IDLE_TASKS_NOTE,
                     "not counted as stuck: tasks that have not moved, but that nothing is known "
                     "to wait for");
    if (left_out)
        warnings_add(&process->warnings, WARNING_NOTE, MORE_STUCK_NOTE,
                     "the findings leave out %zu more of the tasks that have not moved", left_out);
    vector_free(&judgement.groups);
    vector_free(&judgement.suspects.list);
    return judgement.suspects.is_undecided;
}
