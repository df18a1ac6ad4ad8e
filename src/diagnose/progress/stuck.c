/*
 * Not having moved is no evidence of being stuck: an idle server does not move either. A task is
 * stuck if it gets nowhere and is also spinning, blocked, or holding up one that is blocked.
 */
#include "diagnose/progress/stuck.h"

#include "report/finding_types.h"
#include "report/frame_roles.h"
#include "report/relevance.h"

#define MAX_FINDINGS_PER_PROCESS 20
#define IDLE_TASKS_NOTE "idle_tasks"
#define MORE_STUCK_NOTE "more_stuck_tasks"

struct member {
    const struct task_history *history;
    struct task_ref ref;
    const struct report_stack *stack;
    const struct wait *wait;
    enum relevance relevance;
};

/* Tasks of one sort, with one motion, in one place. */
struct group {
    VECTOR(struct member) members;
    int64_t since; /* the latest of the members' */
    size_t order;
};

struct groups {
    VECTOR(struct group) list;
    struct key_map by_key;
    struct key_map holders; /* of the locks that stuck tasks wait for */
    size_t idle;
};

static const struct report_frame *place_of(const struct member *member)
{
    if (!member->stack || !member->stack->frames.count)
        return NULL;
    if (member->history->motion == MOTION_SPINNING)
        return shared_frames_deepest(&member->history->loop, member->stack);
    return telling_frame(member->stack) ?: member->stack->frames.items;
}

static void add_member(struct groups *groups, struct member member)
{
    const struct task_history *history = member.history;
    const struct report_frame *place = place_of(&member);
    bool spins = history->motion == MOTION_SPINNING && place;
    struct key key = {{history->motion, member.ref.fiber != NULL, spins ? 0 : history->place},
                      {spins ? place->function : NULL}};
    const uint64_t *known = key_map_find(&groups->by_key, key);
    size_t index = known ? *known : groups->list.count;
    if (index >= groups->list.count) {
        key_map_put(&groups->by_key, key, index);
        vector_push(&groups->list, (struct group){.order = index});
    }
    struct group *group = &groups->list.items[index];
    group->since = MAX(group->since, history->since);
    vector_push(&group->members, member);
}

static struct member member_at(const struct report_process *process, int index,
                               const struct history *history, size_t task)
{
    if (task < process->threads.count) {
        const struct report_thread *thread = &process->threads.items[task];
        return (struct member){&history->tasks.items[task],
                               {index, process->pid, thread->tid},

                               report_stack_at(process, thread->stack),
                               thread->wait,
                               thread_activity(process, thread)};
    }
    const struct task *fiber = &process->fibers.items[task - process->threads.count];
    enum relevance activity = fiber_activity(process, fiber);
    // A producer that is ahead of its consumer waits in the same way as one that is stuck.
    bool waits_for_lock =
        (fiber->wait && fiber->wait->class == WAIT_LOCK) ||
        (fiber->stack != NO_STACK && process->stacks.items[fiber->stack].takes_a_lock);
    return (struct member){&history->tasks.items[task],
                           {index, process->pid, 0, fiber->id},

                           report_stack_at(process, fiber->stack),
                           fiber->wait,
                           waits_for_lock ? activity : MAX(activity, RELEVANCE_WAITING)};
}

static void gather(struct groups *groups, const struct report *report, int index,
                   const struct history *history)
{
    const struct report_process *process = &report->processes.items[index];
    AUTO_VECTOR(struct member) others = {0};
    struct key_map takes_turns = {0};
    for (size_t i = 0; i < history->tasks.count; i++) {
        enum motion motion = history->tasks.items[i].motion;
        if (motion == MOTION_UNKNOWN || motion == MOTION_PROGRESS)
            continue;
        struct member member = member_at(process, index, history, i);
        const struct wait *wait = member.wait;
        struct key queue = KEY((uintptr_t)member.stack, wait ? wait->address : 0);
        if (member.relevance == RELEVANCE_BLOCKED && !key_map_find(&takes_turns, queue))
            key_map_put(&takes_turns, queue, waits_for_its_turn(report, wait, member.stack));
        if (member.relevance > RELEVANCE_BLOCKED ||
            (member.relevance == RELEVANCE_BLOCKED && *key_map_find(&takes_turns, queue))) {
            vector_push(&others, member);
            continue;
        }
        add_member(groups, member);
        for (size_t k = 0; wait && wait->class == WAIT_LOCK && k < wait->holder_count; k++)
            key_map_put(&groups->holders, task_key(0, wait->holders[k].tid, wait->holders[k].fiber),
                        1);
    }
    VECTOR_EACH (member, &others) {
        member->relevance = RELEVANCE_HOLDER;
        if (key_map_find(&groups->holders, task_key(0, member->ref.tid, member->ref.fiber)))
            add_member(groups, *member);
        else
            groups->idle += member->history->motion != MOTION_SPINNING;
    }
    key_map_free(&takes_turns);
}

static int compare_groups(const void *left_group, const void *right_group)
{
    const struct group *left = left_group, *right = right_group;
    return compare_u64(left->members.items->relevance, right->members.items->relevance)
               ?: compare_u64(left->order, right->order);
}

static void add_finding(struct report *report, struct report_process *process,
                        const struct group *group)
{
    const struct member *first = group->members.items;
    enum motion motion = first->history->motion;
    struct finding finding = finding_of_kind(FINDING_STUCK);
    finding.certain = motion == MOTION_STILL;
    finding.duration = process->time - group->since;
    finding.motion = motion == MOTION_SPINNING   ? "spinning"
                     : motion == MOTION_RETRYING ? "retrying"
                                                 : "still";
    finding.tasks = arena_alloc(&report->arena, group->members.count * sizeof(*finding.tasks));
    VECTOR_EACH (member, &group->members)
        finding.tasks[finding.task_count++] = member->ref;
    const struct report_frame *loop = motion == MOTION_SPINNING ? place_of(first) : NULL;
    VECTOR_EACH (thread, &process->threads)
        if (loop && thread->tid == first->ref.tid)
            thread->loops_in = (struct source_place){loop->function, loop->file, loop->line};
    summarize_finding(report, &finding);
    vector_push(&report->findings, finding);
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
        if (least != INT64_MAX && !finding->motion)
            finding->duration = MAX(finding->duration, is_pileup ? most : least);
    }
}

void add_stuck_findings(struct report *report, int process_index, const struct history *history)
{
    struct report_process *process = &report->processes.items[process_index];
    struct groups groups = {0};
    mark_unfinished_jobs(process);
    extend_durations(report, process_index, history);
    gather(&groups, report, process_index, history);
    vector_sort(&groups.list, compare_groups);

    drop_notes(&process->warnings);
    size_t idle = groups.idle, left_out = 0;
    VECTOR_EACH (group, &groups.list) {
        if (group - groups.list.items >= MAX_FINDINGS_PER_PROCESS)
            left_out += group->members.count;
        else
            add_finding(report, process, group);
        vector_free(&group->members);
    }
    if (idle)
        warnings_add(
            &process->warnings, WARNING_NOTE, IDLE_TASKS_NOTE,
            "not counted as stuck: tasks that have not moved, but seem only to wait for work");
    if (left_out)
        warnings_add(&process->warnings, WARNING_NOTE, MORE_STUCK_NOTE,
                     "the findings leave out %zu more of the tasks that have not moved", left_out);
    vector_free(&groups.list);
    key_map_free(&groups.by_key);
    key_map_free(&groups.holders);
}
