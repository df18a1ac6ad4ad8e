#include "diagnose/progress/stuck.h"

#include "arch/syscalls.h"
#include "base/text.h"

#define MAX_FINDINGS_PER_PROCESS 20
#define IDLE_TASKS_NOTE "idle_tasks"
#define MORE_STUCK_NOTE "more_stuck_tasks"

/* How much a group says about a hang, most first. */
enum rank { RANK_SPINNING, RANK_BLOCKED, RANK_WAITING, RANK_FIBER, RANK_IDLE };

struct member {
    const struct task_history *history;
    struct task_ref ref;
    const char *name;
    int stack;
    const struct wait *wait;
    bool held_up; /* uninterruptible, or stopped */
};

/* Tasks of one sort, with one motion, in one place. */
struct group {
    VECTOR(struct member) members;
    int64_t since; /* the latest of the members' */
    enum rank rank;
    size_t order;
};

struct groups {
    VECTOR(struct group) list;
    struct hash_map by_key;
};

static void add_member(struct groups *groups, struct member member)
{
    const struct task_history *history = member.history;
    if (history->motion == MOTION_UNKNOWN || history->motion == MOTION_PROGRESS)
        return;
    uint64_t key = history->motion == MOTION_SPINNING ? history->place.loop : history->place.exact;
    key = hash_mix(hash_mix(key, history->motion), member.ref.fiber != NULL);
    const uint64_t *known = hash_map_find(&groups->by_key, key);
    size_t index = known ? *known : groups->list.count;
    if (index >= groups->list.count) {
        hash_map_put(&groups->by_key, key, index);
        vector_push(&groups->list, (struct group){.order = index});
    }
    struct group *group = &groups->list.items[index];
    group->since = MAX(group->since, history->since);
    vector_push(&group->members, member);
}

static void gather(struct groups *groups, const struct report_process *process, int index,
                   const struct history *history)
{
    const struct task_history *task = history->tasks.items;
    VECTOR_EACH (thread, &process->threads) {
        bool held_up = thread->state == THREAD_UNINTERRUPTIBLE || thread_is_halted(thread->state);
        struct task_ref ref = {index, process->pid, thread->tid, NULL};
        add_member(groups, (struct member){task++, ref, thread->name, thread->stack, thread->wait,
                                           held_up});
    }
    VECTOR_EACH (fiber, &process->fibers) {
        struct task_ref ref = {index, process->pid, 0, fiber->id};
        add_member(groups, (struct member){task++, ref, fiber->name, fiber->stack, fiber->wait});
    }
}

static bool is_blocked(const struct member *member)
{
    const struct wait *wait = member->wait;
    if (member->held_up || !wait)
        return member->held_up;
    return wait->class == WAIT_LOCK ||
           syscall_info_named(wait->syscall)->flags & (CALL_WRITES | CALL_CONNECTS);
}

/* Such a task is idle even when it is the only one. */
static bool awaits_events(const struct wait *wait)
{
    return wait && syscall_info_named(wait->syscall)->flags & CALL_AWAITS_EVENTS;
}

/* Threads that each read a descriptor of their own await answers, not work from a queue. */
static bool await_separate_answers(const struct group *group)
{
    const struct wait *first = group->members.items[0].wait;
    if (!first || !(syscall_info_named(first->syscall)->flags & CALL_READS))
        return false;
    VECTOR_EACH (member, &group->members)
        if (member->wait && !same_string(member->wait->description, first->description))
            return true;
    return false;
}

static enum rank rank_of(const struct group *group)
{
    const struct member *first = &group->members.items[0];
    if (first->history->motion == MOTION_SPINNING)
        return RANK_SPINNING;
    VECTOR_EACH (member, &group->members)
        if (is_blocked(member))
            return first->ref.fiber ? RANK_WAITING : RANK_BLOCKED;
    bool is_pool = group->members.count > 1 && !await_separate_answers(group);
    if (is_pool || awaits_events(first->wait))
        return RANK_IDLE;
    // Without counters, a task that wakes every so often looks like one that never does.
    if (first->history->motion == MOTION_RESTING && first->wait && first->wait->timed)
        return RANK_IDLE;
    return first->ref.fiber ? RANK_FIBER : RANK_WAITING;
}

static int compare_groups(const void *left_group, const void *right_group)
{
    const struct group *left = left_group, *right = right_group;
    if (left->rank != right->rank)
        return compare_u64(left->rank, right->rank);
    return compare_u64(left->order, right->order);
}

static void add_subject(struct text *out, const struct group *group)
{
    const struct member *first = &group->members.items[0];
    if (group->members.count > 1) {
        text_add_count(out, group->members.count);
        text_add(out, first->ref.fiber ? " fibers" : " threads");
        return;
    }
    if (first->ref.fiber)
        text_printf(out, "fiber %s", first->ref.fiber);
    else
        text_printf(out, "thread %d", first->ref.tid);
    if (first->name)
        text_printf(out, " \"%s\"", first->name);
}

static void summarize(struct text *out, const struct report_process *process,
                      const struct group *group)
{
    const struct member *first = &group->members.items[0];
    enum motion motion = first->history->motion;
    bool many = group->members.count > 1;
    add_subject(out, group);
    if (motion == MOTION_STILL)
        text_printf(out, " %s not run for at least ", many ? "have" : "has");
    else
        text_printf(out, " %s %s the same place at every dump for ", many ? "were" : "was",
                    motion == MOTION_SPINNING ? "running in" : "asleep in");
    text_add_duration(out, process->time - group->since);
    const char *function =
        first->stack == NO_STACK
            ? NULL
            : place_name(process, &process->stacks.items[first->stack], motion != MOTION_SPINNING);
    if (function)
        text_printf(out, ", in %s", function);
}

static void add_finding(struct report *report, const struct report_process *process,
                        const struct group *group)
{
    AUTO_TEXT struct text summary = {0};
    summarize(&summary, process, group);
    struct task_ref *tasks = arena_alloc(&report->arena, group->members.count * sizeof(*tasks));
    for (size_t i = 0; i < group->members.count; i++)
        tasks[i] = group->members.items[i].ref;
    enum motion motion = group->members.items[0].history->motion;
    vector_push(&report->findings, (struct finding){
                                       .kind = "stuck",
                                       .certain = motion == MOTION_STILL,
                                       .summary = arena_strdup(&report->arena, summary.bytes),
                                       .tasks = tasks,
                                       .task_count = group->members.count,
                                       .duration = process->time - group->since,
                                       .motion = motion == MOTION_SPINNING ? "spinning" : "still",
                                   });
}

/* A stored dump may have the notes of an earlier comparison. */
static void drop_notes(struct warnings *warnings)
{
    struct warnings kept = {0};
    VECTOR_EACH (warning, &warnings->list)
        if (!same_string(warning->code, IDLE_TASKS_NOTE) &&
            !same_string(warning->code, MORE_STUCK_NOTE))
            warnings_add(&kept, warning->effect, warning->code, "%s", warning->message);
    warnings_free(warnings);
    *warnings = kept;
}

void add_stuck_findings(struct report *report, int process_index, const struct history *history)
{
    struct report_process *process = &report->processes.items[process_index];
    struct groups groups = {0};
    gather(&groups, process, process_index, history);
    VECTOR_EACH (group, &groups.list)
        group->rank = rank_of(group);
    vector_sort(&groups.list, compare_groups);

    drop_notes(&process->warnings);
    size_t idle = 0, left_out = 0;
    VECTOR_EACH (group, &groups.list) {
        if (group->rank == RANK_IDLE)
            idle += group->members.count;
        else if (group - groups.list.items >= MAX_FINDINGS_PER_PROCESS)
            left_out += group->members.count;
        else
            add_finding(report, process, group);
        vector_free(&group->members);
    }
    if (idle)
        warnings_add(&process->warnings, WARNING_NOTE, IDLE_TASKS_NOTE,
                     "not counted as stuck: %zu %s not moved but only %s for work", idle,
                     idle == 1 ? "task that has" : "tasks that have", idle == 1 ? "waits" : "wait");
    if (left_out)
        warnings_add(&process->warnings, WARNING_NOTE, MORE_STUCK_NOTE,
                     "the findings leave out %zu more of the tasks that have not moved", left_out);
    vector_free(&groups.list);
    hash_map_free(&groups.by_key);
}
