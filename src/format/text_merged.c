#include "format/text_merged.h"

#include "format/text_entry.h"
#include "format/text_process.h"
#include "report/describe.h"
#include "report/intern.h"
#include "report/ranges.h"

#include <assert.h>

#define MAX_HOST_RANGES 32
#define MAX_PID_RANGES 8
#define MAX_PROGRAMS 4
#define MAX_WARNINGS 32

static void describe_pids(struct text *text, const struct process_list *processes)
{
    struct arena arena = {0};
    struct name_set pids = {0};
    VECTOR_EACH (process, &processes->list)
        name_set_add(&pids, arena_printf(&arena, "%d", (*process)->pid));
    text_add(text, name_set_count(&pids) == 1 ? " (pid " : " (pids ");
    name_set_describe(&pids, text, "", MAX_PID_RANGES);
    text_add_char(text, ')');
    name_set_free(&pids);
    arena_free(&arena);
}

static void describe_processes(struct text *text, const struct process_list *processes)
{
    assert(processes->list.items);
    struct name_set hosts = {0};
    VECTOR_EACH (process, &processes->list)
        name_set_add(&hosts, (*process)->host);
    const char *name = processes->list.items[0]->name;
    if (processes->list.count == 1 && name)
        text_add(text, name);
    else
        describe_count(text, processes->list.count, "process", "processes");
    if (name_set_count(&hosts) <= 1)
        describe_pids(text, processes);
    if (hosts.names.count)
        text_add(text, " on ");
    name_set_describe(&hosts, text, "", MAX_HOST_RANGES);
    name_set_free(&hosts);
}

void describe_whereabouts(struct text *text, const struct process_list *processes)
{
    text_add(text, "in ");
    describe_processes(text, processes);
}

static void describe_period(struct text *text, const struct report *report)
{
    int64_t first = INT64_MAX, last = 0;
    VECTOR_EACH (process, &report->processes) {
        first = process->time ? MIN(first, process->time) : first;
        last = MAX(last, process->time);
    }
    describe_count(text, report->processes.count, "dump", "dumps");
    if (!last)
        return;
    if (last > first) {
        text_add(text, " within ");
        text_add_duration(text, last - first);
    }
    text_add(text, ", the last at ");
    describe_time(text, last);
}

static void print_period(struct printer *printer, const struct report *report, size_t processes)
{
    AUTO_TEXT struct text line = {0};
    describe_period(&line, report);
    if (report->processes.count > processes)
        text_add(&line, processes > 1 ? "; each process is shown at its last" : ", which is shown");
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
    text_add_char(printer->out, '\n');
}

static void print_head(struct printer *printer, const struct process_list *processes,
                       const struct tally *tally)
{
    struct name_set programs = {0};
    size_t threads_filtered_out = 0, fibers_filtered_out = 0;
    VECTOR_EACH (process, &processes->list) {
        name_set_add(&programs, (*process)->name);
        threads_filtered_out += (*process)->threads_filtered_out;
        fibers_filtered_out += (*process)->fibers_filtered_out;
    }
    AUTO_TEXT struct text line = {0};
    name_set_describe(&programs, &line, "", MAX_PROGRAMS);
    name_set_free(&programs);
    text_add(&line, line.length ? ": " : "");
    describe_processes(&line, processes);
    print_line(printer, STYLE_HEADING, line.bytes, 0);

    text_truncate(&line, 0);
    describe_shown(&line, tally->threads, threads_filtered_out, "thread", "threads");
    if (tally->fibers || fibers_filtered_out) {
        text_add(&line, ", ");
        describe_shown(&line, tally->fibers, fibers_filtered_out, "fiber", "fibers");
    }
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
}

static void print_class(struct printer *printer, const struct task_class *class,
                        const struct tally *tally)
{
    struct entry entry = {.mark_uncertain = tally->uncertain_fibers < tally->fibers};
    struct process_list processes = {0};
    VECTOR_EACH (member, &class->members) {
        entry_add_task(&entry, member->process, class->of_fibers, member->index);
        if (!processes.list.count || *vector_last(&processes.list) != member->process)
            vector_push(&processes.list, member->process);
    }
    AUTO_TEXT struct text whereabouts = {0};
    describe_whereabouts(&whereabouts, &processes);
    entry.whereabouts = whereabouts.bytes;
    print_entry(printer, &entry);
    vector_free(&processes.list);
    vector_free(&entry.tasks);
}

static void tally_distinct_stacks(struct tally *tally, const struct process_list *processes)
{
    struct intern_table signatures = {0};
    AUTO_TEXT struct text key = {0};
    VECTOR_EACH (process, &processes->list) {
        for (size_t i = 0; i < (*process)->stacks.count; i++) {
            text_truncate(&key, 0);
            add_stack_signature(&key, *process, (int)i);
            if (intern(&signatures, key.bytes) == tally->stacks)
                tally_stack(tally, &(*process)->stacks.items[i]);
        }
    }
    intern_table_free(&signatures);
}

struct shared_warning {
    const struct warning *warning;
    struct process_list processes;
};

static void print_shared_warning(struct printer *printer, const struct shared_warning *shared)
{
    AUTO_TEXT struct text message = {0};
    describe_whereabouts(&message, &shared->processes);
    text_printf(&message, ": %s", shared->warning->message);
    struct warning warning = {shared->warning->code, message.bytes, shared->warning->effect};
    print_warnings(printer, &(struct warnings){{&warning, 1}});
}

/* Each message of one effect once, with the processes that have it. */
static void print_shared_warnings(struct printer *printer, const struct process_list *processes,
                                  enum warning_effect effect)
{
    struct intern_table messages = {0};
    AUTO_VECTOR VECTOR(struct shared_warning) shared = {0};
    VECTOR_EACH (process, &processes->list) {
        VECTOR_EACH (warning, &(*process)->warnings.list) {
            if (warning->effect != effect)
                continue;
            size_t number = intern(&messages, warning->message);
            if (number >= shared.count)
                vector_push(&shared, (struct shared_warning){warning});
            struct process_list *having = &shared.items[number].processes;
            if (!having->list.count || *vector_last(&having->list) != *process)
                vector_push(&having->list, *process);
        }
    }
    for (size_t i = 0; i < shared.count; i++) {
        if (i < MAX_WARNINGS)
            print_shared_warning(printer, &shared.items[i]);
        vector_free(&shared.items[i].processes.list);
    }
    if (shared.count > MAX_WARNINGS)
        text_printf(printer->out, "… and %zu more (--no-group shows all)\n",
                    shared.count - MAX_WARNINGS);
    intern_table_free(&messages);
}

static void print_classes(struct printer *printer, const struct report *report,
                          const struct process_list *latest)
{
    struct tally tally = {0};
    VECTOR_EACH (process, &latest->list)
        tally_tasks(&tally, *process);
    tally_distinct_stacks(&tally, latest);
    print_head(printer, latest, &tally);
    print_period(printer, report, latest->list.count);
    print_merged_findings(printer, report, latest);

    struct task_classes classes = {0};
    classify_tasks(latest, &classes);
    VECTOR_EACH (class, &classes.list)
        print_class(printer, class, &tally);
    task_classes_free(&classes);

    print_uncertainty(printer, &tally);
    print_shared_warnings(printer, latest, WARNING_INCOMPLETE);
    print_shared_warnings(printer, latest, WARNING_NOTE);
    print_closing_count(printer, &tally);
}

/* They make the exit status 1, so the text has to say why. */
static void print_incomplete_earlier_dumps(struct printer *printer, const struct report *report,
                                           const struct process_list *latest)
{
    size_t count = 0;
    VECTOR_EACH (process, &report->processes)
        count += warnings_incomplete(&process->warnings);
    VECTOR_EACH (process, &latest->list)
        count -= warnings_incomplete(&(*process)->warnings);
    if (!count)
        return;
    describe_count(printer->out, count, "earlier dump is", "earlier dumps are");
    text_add(printer->out, " incomplete (--no-group shows all).\n");
}

void print_merged(struct printer *printer, const struct report *report)
{
    struct process_list latest = {0};
    latest_dumps(report, &latest);
    if (latest.list.count == 1) {
        print_process_head(printer, latest.list.items[0], false);
        print_period(printer, report, 1);
        print_merged_findings(printer, report, &latest);
        print_process_body(printer, latest.list.items[0], true);
    } else {
        print_classes(printer, report, &latest);
    }
    print_incomplete_earlier_dumps(printer, report, &latest);
    vector_free(&latest.list);
}
