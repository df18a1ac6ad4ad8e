#include "format/text/merged.h"

#include "format/finding_classes.h"
#include "format/text/entry.h"
#include "format/text/process.h"
#include "format/text/profile.h"
#include "format/text/summary.h"
#include "format/text/vitals.h"
#include "report/describe.h"
#include "report/group/classes.h"
#include "report/group/gathered_warnings.h"
#include "report/group/ranges.h"
#include "report/intern.h"

#define MAX_PROGRAMS 4

void print_finding_classes(struct printer *printer, const struct report *report, bool group)
{
    struct finding_classes classes = {0};
    classify_findings(report, group, &classes);
    VECTOR_EACH (class, &classes.list) {
        if (class->context)
            print_line(printer, STYLE_PLAIN, class->context, 0);
        struct finding example = *class->example;
        struct report with_one_finding = *report;
        with_one_finding.findings.items = &example;
        with_one_finding.findings.count = 1;
        print_findings(printer, &with_one_finding);
    }
    finding_classes_free(&classes);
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
    if (report->merged) {
        describe_period(&line, report);
    } else {
        text_add(&line, "Dumped at ");
        describe_time(&line, report->processes.items->time);
    }
    if (report->processes.count > processes)
        text_add(&line, processes > 1 ? "; each process is shown at its last" : ", which is shown");
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
    print_trigger(printer, report);
    text_add_char(printer->out, '\n');
}

static void print_head(struct printer *printer, const struct process_list *processes)
{
    struct name_set programs = {0};
    VECTOR_EACH (process, &processes->list)
        name_set_add(&programs, (*process)->name);
    AUTO_TEXT struct text line = {0};
    name_set_describe(&programs, &line, "", MAX_PROGRAMS);
    name_set_free(&programs);
    text_add(&line, line.length ? ": " : "");
    describe_processes(&line, processes);
    print_line(printer, STYLE_HEADING, line.bytes, 0);

    text_truncate(&line, 0);
    describe_task_totals(&line, processes);
    struct pause pause = {0};
    bool from_core = true;
    VECTOR_EACH (process, &processes->list) {
        pause_add(&pause, (*process)->pause);
        from_core &= (*process)->from_core;
    }
    describe_pause(&line, pause, from_core);
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
    print_all_vitals(printer, processes);
    print_alerts(printer, processes);
}

static void print_class(struct printer *printer, const struct task_class *class,
                        const struct tally *tally)
{
    struct entry entry = {.mark_uncertain = tally->uncertain_fibers < tally->fibers};
    struct process_list processes = {0};
    VECTOR_EACH (member, &class->members) {
        entry_add_task(&entry, member->process, class->of_fibers, member->index);
        process_list_extend(&processes, member->process);
    }
    AUTO_TEXT struct text whereabouts = {0};
    describe_processes(&whereabouts, &processes);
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
        VECTOR_EACH (stack, &(*process)->stacks) {
            text_truncate(&key, 0);
            add_stack_signature(&key, *process, stack);
            if (intern(&signatures, key.bytes) == tally->stacks)
                tally_stack(tally, stack);
        }
    }
    intern_table_free(&signatures);
}

static void print_classes(struct printer *printer, const struct process_list *latest)
{
    struct tally tally = {0};
    VECTOR_EACH (process, &latest->list)
        tally_tasks(&tally, *process);
    tally_distinct_stacks(&tally, latest);

    struct task_classes classes = {0};
    classify_tasks(latest, &classes);
    VECTOR_EACH (class, &classes.list)
        print_class(printer, class, &tally);
    task_classes_free(&classes);

    print_uncertainty(printer, &tally);
    struct warnings warnings = {0};
    gather_process_warnings(latest, &warnings);
    print_warnings(printer, &warnings, false);
    warnings_free(&warnings);
    print_closing_count(printer, &tally);
}

void print_merged(struct printer *printer, const struct report *report)
{
    AUTO_OWNER(struct process_list, list) latest = {0};
    latest_dumps(report, &latest);
    bool one_process = latest.list.count == 1;
    if (one_process)
        print_process_head(printer, latest.list.items[0]);
    else
        print_head(printer, &latest);
    print_period(printer, report, latest.list.count);
    print_finding_classes(printer, report, true);
    print_profiles(printer, &latest);
    print_summary(printer, report, &latest);
    if (one_process)
        print_process_body(printer, latest.list.items[0], true, true);
    else
        print_classes(printer, &latest);

    struct warnings warnings = {0};
    warn_of_earlier_dumps(report, &latest, &warnings);
    print_warnings(printer, &warnings, false);
    warnings_free(&warnings);
}
