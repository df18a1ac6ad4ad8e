/* A deadlock that 128 hosts share, or that 100 dumps show, is one finding. */
#include "format/text_merged.h"
#include "report/describe.h"
#include "report/intern.h"

/* Enough to tell two findings apart; a `stuck` one can have 100,000 tasks. */
#define MAX_TASKS_COMPARED 8

struct finding_class {
    const struct finding *example;
    bool outdated; /* only earlier dumps show it */
    size_t count;
    struct process_list processes;
};

struct sorter {
    const struct report *report;
    struct intern_table signatures; /* numbers the classes */
    struct intern_table seen;       /* a signature with a process's identity */
    VECTOR(struct finding_class) classes;
};

static int stack_of_task(const struct report_process *process, const struct task_ref *task)
{
    VECTOR_EACH (thread, &process->threads)
        if (!task->fiber && thread->tid == task->tid)
            return thread->stack;
    VECTOR_EACH (fiber, &process->fibers)
        if (same_string(fiber->id, task->fiber))
            return fiber->stack;
    return NO_STACK;
}

static void add_finding_signature(struct text *key, const struct report *report,
                                  const struct finding *finding)
{
    text_printf(key, "%s %d %s %zu ", finding->kind, finding->certain,
                finding->motion ? finding->motion : "", finding->task_count);
    for (size_t i = 0; i < MIN(finding->task_count, MAX_TASKS_COMPARED); i++) {
        const struct report_process *process = &report->processes.items[finding->tasks[i].process];
        int stack = stack_of_task(process, &finding->tasks[i]);
        add_stack_signature(key, process, stack);
        /* With nothing else to go by, as after a filter. */
        if (stack == NO_STACK)
            text_add(key, finding->summary);
    }
}

static void sort_finding(struct sorter *sorter, const struct finding *finding, bool outdated)
{
    const struct report_process *process =
        &sorter->report->processes.items[finding->tasks[0].process];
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
    if (number >= sorter->classes.count)
        vector_push(&sorter->classes, (struct finding_class){finding, outdated});
    struct finding_class *class = &sorter->classes.items[number];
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

static void print_one(struct printer *printer, const struct report *report,
                      const struct finding *finding)
{
    struct finding copy = *finding;
    struct report single = *report;
    single.findings.items = &copy;
    single.findings.count = 1;
    print_findings(printer, &single);
}

static void print_context(struct printer *printer, const struct finding_class *class,
                          bool several_processes)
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
        text_add_char(&line, ' ');
        describe_whereabouts(&line, &class->processes);
    }
    if (class->processes.list.count > 1)
        text_printf(&line, ", such as pid %d%s%s", first->pid, first->host ? " on " : "",
                    first->host ? first->host : "");
    if (!line.length)
        return;
    AUTO_FREE char *sentence = xasprintf("Found%s:", line.bytes);
    print_line(printer, STYLE_PLAIN, sentence, 0);
}

void print_merged_findings(struct printer *printer, const struct report *report,
                           const struct process_list *latest)
{
    AUTO_FREE bool *is_latest = xcalloc(report->processes.count, sizeof(*is_latest));
    VECTOR_EACH (process, &latest->list)
        is_latest[*process - report->processes.items] = true;
    struct sorter sorter = {.report = report};
    VECTOR_EACH (finding, &report->findings) {
        if (!finding->task_count)
            print_one(printer, report, finding);
        else if (is_latest[finding->tasks[0].process])
            sort_finding(&sorter, finding, false);
    }
    VECTOR_EACH (finding, &report->findings)
        if (finding->task_count && !is_latest[finding->tasks[0].process])
            sort_finding(&sorter, finding, true);

    vector_sort(&sorter.classes, compare_classes);
    VECTOR_EACH (class, &sorter.classes) {
        print_context(printer, class, latest->list.count > 1);
        print_one(printer, report, class->example);
        vector_free(&class->processes.list);
    }
    vector_free(&sorter.classes);
    intern_table_free(&sorter.signatures);
    intern_table_free(&sorter.seen);
}
