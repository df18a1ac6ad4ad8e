#include "format/overview.h"

#include "report/describe.h"
#include "report/frame_roles.h"
#include "report/group/groups.h"
#include "report/group/ranges.h"
#include "report/intern.h"
#include "report/relevance.h"

#define MOST_LINES 12
#define MOST_IDLE_PLACES 3
#define MOST_OWNERS 3

struct line_class {
    enum relevance relevance;
    size_t order;
    size_t threads, fibers;
    const char *activity; /* of the first task */
    const char *brief;    /* without the object, for when they differ */
    bool activities_differ;
    const char *place;
    const char *peer; /* that all wait for, or NULL */
    bool are_unanswered, are_awaiting;
    bool seem_at_work; /* by their own waits, though they rank with the idle */
    const char *noun;  /* for its fibers */
    int64_t asleep;    /* the least; negative if some task's is not known */
    struct name_set names;
    struct process_list processes;
};

struct sorter {
    struct overview *overview;
    struct intern_table keys;
    VECTOR(struct line_class) classes;
    struct text text;
};

static const char *keep(struct sorter *sorter)
{
    const char *kept = arena_strdup(&sorter->overview->arena, text_string(&sorter->text));
    text_truncate(&sorter->text, 0);
    return kept;
}

static const char *place_of(struct sorter *sorter, const struct report_thread *thread,
                            const struct report_stack *stack, const struct wait *wait)
{
    if (thread && thread->loops_in.function)
        describe_place(&sorter->text, thread->loops_in);
    else
        describe_own_place(&sorter->text, stack, wait);
    return keep(sorter);
}

static const char *brief_activity(struct sorter *sorter, const char *state, const struct wait *wait)
{
    if (!wait)
        return state;
    // Such waits have few forms, and their words name no object.
    if (same_string(wait->kind, AWAIT_KIND) && wait->description)
        return wait->description;
    bool is_call =
        wait->syscall && wait->class != WAIT_LOCK && wait->class != WAIT_TASK && !wait->address;
    text_printf(&sorter->text,
                is_call                     ? "in %s"
                : wait->class == WAIT_EVENT ? "waiting on %s"
                                            : "waiting for %s",
                is_call ? wait->syscall : wait->kind);
    return keep(sorter);
}

static struct line_class *class_for(struct sorter *sorter, struct line_class wanted, bool of_fibers)
{
    if (wanted.relevance != RELEVANCE_HOUSEKEEPING)
        text_printf(&sorter->text, "%d %d %s %s", wanted.relevance, of_fibers, wanted.brief,
                    wanted.place);
    size_t number = wanted.order = intern(&sorter->keys, text_string(&sorter->text));
    text_truncate(&sorter->text, 0);
    if (number >= sorter->classes.count)
        vector_push(&sorter->classes, wanted);
    return &sorter->classes.items[number];
}

static void add_group(struct sorter *sorter, const struct report_process *process,
                      const struct task_group *group)
{
    struct line_class *class = NULL;
    const struct wait *described = NULL;
    VECTOR_EACH (index, &group->members) {
        const struct report_thread *thread =
            group->of_fibers ? NULL : &process->threads.items[*index];
        const struct task *fiber = thread ? NULL : &process->fibers.items[*index];
        const struct wait *wait = thread ? thread->wait : fiber->wait;
        const char *state = thread ? thread_state_words(thread) : fiber_state_names[fiber->state];
        if (!class) {
            const char *brief = brief_activity(sorter, state, wait);
            const char *place =
                place_of(sorter, thread,
                         report_stack_at(process, thread ? thread->stack : fiber->stack), wait);
            class = class_for(sorter,
                              (struct line_class){group->relevance, .brief = brief, .place = place,
                                                  .peer = wait ? wait->peer : NULL,
                                                  .are_unanswered = true, .asleep = INT64_MAX},
                              !thread);
            process_list_extend(&class->processes, process);
        }
        if (wait && !class->activities_differ &&
            (!described || wait->holder_count || wait->description != described->description)) {
            describe_wait(&sorter->text, process, described = wait);
            class->activities_differ =
                class->activity && !same_string(class->activity, sorter->text.bytes);
            class->activity = class->activity ? class->activity : keep(sorter);
            text_truncate(&sorter->text, 0);
        }
        class->peer = wait && same_string(class->peer, wait->peer) ? class->peer : NULL;
        class->are_unanswered &= wait && wait->unanswered;
        class->are_awaiting = fiber && wait && same_string(wait->kind, AWAIT_KIND);
        class->seem_at_work |= (thread ? thread_activity(process, thread)
                                       : fiber_activity(process, fiber)) < RELEVANCE_IDLE;
        if (fiber)
            class->noun = process_fiber_noun(process);
        ++*(thread ? &class->threads : &class->fibers);
        class->asleep = MIN(class->asleep, thread ? thread_waited(thread) : fiber_waited(fiber));
        const char *name = thread ? thread_name(thread) : fiber->name;
        if (!same_string(name, process->name))
            name_set_add(&class->names, name);
    }
}

/* A server's processes often say in their titles what they are doing. */
static void describe_owners(struct text *text, const struct process_list *processes)
{
    const struct report_process *first = processes->list.items[0];
    text_add(text, " of ");
    if (describe_ranks(text, processes))
        return;
    if (processes->list.count > 1) {
        struct name_set names = {0};
        describe_count(text, processes->list.count, "process", "processes");
        text_add(text, " (");
        VECTOR_EACH (process, &processes->list)
            name_set_add(&names, (*process)->name ?: "no name");
        name_set_describe(&names, text, "", MOST_OWNERS);
        for (size_t i = 0; i < MIN(processes->list.count, MOST_OWNERS); i++)
            text_printf(text, "%s%d", i ? ", " : ": ", processes->list.items[i]->pid);
        text_add(text, processes->list.count > MOST_OWNERS ? ", …)" : ")");
        name_set_free(&names);
        return;
    }
    text_printf(text, "%d (", first->pid);
    if (!describe_title(text, first))
        text_add(text, first->name ? first->name : "no name");
    text_add_char(text, ')');
}

static void describe_tasks(struct text *text, const struct line_class *class)
{
    if (class->threads)
        describe_count(text, class->threads, "thread", "threads");
    text_add(text, class->threads && class->fibers ? " and " : "");
    if (class->fibers)
        describe_fibers(text, class->fibers, class->noun);
}

static void add_line(struct sorter *sorter, struct line_class *class, bool several_processes)
{
    struct text *text = &sorter->text;
    bool is_housekeeping = class->relevance == RELEVANCE_HOUSEKEEPING;
    describe_tasks(text, class);
    if (!is_housekeeping && class->names.names.count) {
        text_add_char(text, ' ');
        name_set_describe(&class->names, text, "\"", 2);
    }
    if (several_processes && !is_housekeeping)
        describe_owners(text, &class->processes);
    if (class->are_awaiting && !is_housekeeping)
        text_add(text, class->fibers == 1 ? " awaits" : " await");
    struct overview_line line = {keep(sorter), "only in the runtime's own code", ""};
    if (!is_housekeeping) {
        bool is_brief = !class->activity || class->activities_differ;
        const char *activity = is_brief ? class->brief : class->activity;
        if (class->are_awaiting && starts_with(activity, "waiting for "))
            activity += strlen("waiting for ");
        text_printf(text, "%s%s", starts_with(activity, "in ") ? "waiting " : "", activity);
        if (is_brief && class->peer)
            text_printf(text, " (%s%s)", class->peer,
                        class->are_unanswered ? ", no answer yet" : "");
        describe_sleep(text, class->asleep);
        line.activity = keep(sorter);
        line.place = class->place;
    }
    vector_push(&sorter->overview->lines, line);
}

static int compare_classes(const void *left_item, const void *right_item)
{
    const struct line_class *left = left_item, *right = right_item;
    int order = compare_u64(left->relevance, right->relevance);
    order =
        order ? order : compare_u64(left->threads + left->fibers, right->threads + right->fibers);
    return order ? order : compare_u64(left->order, right->order);
}

/* Beside tasks that can explain a hang, all the idle ones get one line. */
static void add_idle_line(struct sorter *sorter)
{
    struct name_set places = {0};
    struct line_class all = {0};
    VECTOR_EACH (class, &sorter->classes) {
        if (class->relevance != RELEVANCE_IDLE)
            continue;
        all.threads += class->threads;
        all.fibers += class->fibers;
        all.seem_at_work |= class->seem_at_work;
        all.noun = class->noun ?: all.noun;
        const char *end = strstr(class->place, " (") ?: strstr(class->place, " → ") ?: strchr(class->place, '\0');
        if (end > class->place)
            name_set_add_whole(&places, arena_strndup(&sorter->overview->arena, class->place,
                                                      (size_t)(end - class->place)));
    }
    describe_tasks(&sorter->text, &all);
    const char *who = keep(sorter);
    name_set_describe(&places, &sorter->text, "", MOST_IDLE_PLACES);
    vector_push(
        &sorter->overview->lines,
        (struct overview_line){who, all.seem_at_work ? "idle or waiting" : "idle", keep(sorter)});
    name_set_free(&places);
}

void overview_build(struct overview *overview, const struct process_list *processes)
{
    struct sorter sorter = {overview};
    VECTOR_EACH (process, &processes->list) {
        struct task_groups groups = {0};
        group_tasks(*process, true, &groups);
        VECTOR_EACH (group, &groups.list)
            add_group(&sorter, *process, group);
        task_groups_free(&groups);
    }
    vector_sort(&sorter.classes, compare_classes);
    size_t left_out = 0, idle_classes = 0, idle_seen = 0;
    VECTOR_EACH (class, &sorter.classes)
        idle_classes +=
            class->relevance == RELEVANCE_IDLE && sorter.classes.items->relevance < RELEVANCE_IDLE;
    VECTOR_EACH (class, &sorter.classes) {
        bool is_summed_up = class->relevance == RELEVANCE_IDLE && idle_classes > 1;
        if (is_summed_up && !idle_seen++)
            add_idle_line(&sorter);
        if (!is_summed_up && overview->lines.count >= MOST_LINES)
            left_out += class->threads + class->fibers;
        else if (!is_summed_up && sorter.classes.count > 1)
            add_line(&sorter, class, processes->list.count > 1);
        name_set_free(&class->names);
        vector_free(&class->processes.list);
    }
    if (left_out) {
        describe_count(&sorter.text, left_out, "more task", "more tasks");
        vector_push(&overview->lines, (struct overview_line){keep(&sorter), "see below", ""});
    }
    vector_free(&sorter.classes);
    intern_table_free(&sorter.keys);
    text_free(&sorter.text);
}

void overview_free(struct overview *overview)
{
    vector_free(&overview->lines);
    arena_free(&overview->arena);
}
