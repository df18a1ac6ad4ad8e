#include "format/finding_classes.h"

#include "report/describe.h"
#include "report/group/classes.h"
#include "report/intern.h"
#include "report/task_view.h"

/* Enough to tell two findings apart; a `stuck` one can have 100,000 tasks. */
#define MAX_TASKS_COMPARED 8

struct sorter {
    const struct report *report;
    struct intern_table signatures; /* numbers the classes */
    struct intern_table seen;       /* a signature with a process's identity */
    struct finding_classes *classes;
};

static const struct report_process *process_of(const struct report *report,
                                               const struct finding *finding)
{
    return &report->processes.items[finding_first_task(finding)->process];
}

static void add_finding_signature(struct text *key, const struct report *report,
                                  const struct finding *finding)
{
    text_printf(key, "%s %d %s %zu ", finding->name, finding->certain,
                finding->motion ? finding->motion : "", finding->task_count);
    for (size_t i = 0; i < MIN(finding->task_count, MAX_TASKS_COMPARED); i++) {
        struct task_view view = {0};
        if (task_view_find(report, &finding->tasks[i], &view) && view.stack)
            add_stack_signature(key, view.process, view.stack);
        else // There is nothing else to go by, as after a filter.
            add_key_field(key, finding->summary);
    }
}

static void sort_finding(struct sorter *sorter, const struct finding *finding, bool outdated)
{
    const struct report_process *process = process_of(sorter->report, finding);
    AUTO_TEXT struct text key = {0};
    add_finding_signature(&key, sorter->report, finding);
    size_t signature_length = key.length, seen_before = sorter->seen.strings.count;
    add_process_identity(&key, process);
    bool new_to_process = intern(&sorter->seen, key.bytes) == seen_before;
    if (outdated && !new_to_process)
        return;

    text_truncate(&key, signature_length);
    text_add(&key, outdated ? "outdated" : "");
    size_t number = intern(&sorter->signatures, key.bytes);
    if (number >= sorter->classes->list.count)
        vector_push(&sorter->classes->list, (struct finding_class){finding, .outdated = outdated});
    struct finding_class *class = &sorter->classes->list.items[number];
    class->count++;
    if (new_to_process)
        vector_push(&class->processes.list, process);
}

static int compare_classes(const void *left_item, const void *right_item)
{
    const struct finding_class *left = left_item, *right = right_item;
    int order = compare_u64(left->outdated, right->outdated);
    order =
        order ? order : compare_u64(left->example->motion != NULL, right->example->motion != NULL);
    order = order ? order : compare_u64(left->processes.list.count, right->processes.list.count);
    return order ? order : compare_u64((uintptr_t)left->example, (uintptr_t)right->example);
}

static char *describe_context(const struct finding_class *class, bool several_processes)
{
    const struct report_process *first = class->processes.list.items[0];
    AUTO_TEXT struct text line = {0};
    if (class->outdated) {
        text_add(&line, " at ");
        describe_time(&line, first->time);
        text_add(&line, " but not in the last dump");
    }
    if (class->count > class->processes.list.count)
        text_printf(&line, " %zu times", class->count);
    if (several_processes) {
        text_add(&line, " in ");
        describe_processes(&line, &class->processes);
    }
    if (class->processes.list.count > 1)
        text_printf(&line, ", such as pid %d%s%s", first->pid, first->host ? " on " : "",
                    first->host ? first->host : "");
    return line.length ? xasprintf("Found%s:", line.bytes) : NULL;
}

static void merge_findings(const struct report *report, struct finding_classes *classes)
{
    AUTO_OWNER(struct process_list, list) latest = {0};
    latest_dumps(report, &latest);
    AUTO_FREE(bool) is_latest = xcalloc(report->processes.count, sizeof(*is_latest));
    VECTOR_EACH (process, &latest.list)
        is_latest[*process - report->processes.items] = true;

    struct sorter sorter = {.report = report, .classes = classes};
    VECTOR_EACH (finding, &report->findings)
        if (finding_first_task(finding) && is_latest[finding_first_task(finding)->process])
            sort_finding(&sorter, finding, false);
    VECTOR_EACH (finding, &report->findings)
        if (finding_first_task(finding) && !is_latest[finding_first_task(finding)->process])
            sort_finding(&sorter, finding, true);
    intern_table_free(&sorter.signatures);
    intern_table_free(&sorter.seen);

    vector_sort(&classes->list, compare_classes);
    VECTOR_EACH (class, &classes->list)
        class->context = describe_context(class, latest.list.count > 1);
}

static char *describe_dump(const struct report_process *process)
{
    struct text line = {0};
    text_add(&line, "Found at ");
    describe_time(&line, process->time);
    text_add(&line, " in ");
    describe_process(&line, process);
    text_add_char(&line, ':');
    return text_take(&line);
}

void classify_findings(const struct report *report, bool merge, struct finding_classes *classes)
{
    bool several_dumps = report->merged && report->processes.count > 1;
    if (several_dumps && merge)
        merge_findings(report, classes);
    VECTOR_EACH (finding, &report->findings) {
        bool has_place = several_dumps && finding_first_task(finding);
        if (has_place && merge)
            continue;
        char *context = has_place ? describe_dump(process_of(report, finding)) : NULL;
        vector_push(&classes->list, (struct finding_class){finding, context, .count = 1});
    }
}

void finding_classes_free(struct finding_classes *classes)
{
    VECTOR_EACH (class, &classes->list) {
        free(class->context);
        vector_free(&class->processes.list);
    }
    vector_free(&classes->list);
}
