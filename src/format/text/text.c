/* The text report: the cause first, then the tasks, then how far it can be trusted. */
#include "format/text/merged.h"
#include "format/text/process.h"
#include "format/text/profile.h"
#include "format/text/summary.h"
#include "report/group/gathered_warnings.h"
#include "report/relevance.h"

static void print_single(struct printer *printer, const struct report *report, bool group)
{
    const struct report_process *process = report->processes.items;
    struct process_list shown = {{&process, 1}};
    print_process_head(printer, process);
    print_trigger(printer, report);
    text_add_char(printer->out, '\n');
    print_findings(printer, report);
    print_profiles(printer, &shown);
    print_summary(printer, report, &shown);
    print_process_body(printer, process, group, true);
}

static int compare_processes(const void *left_item, const void *right_item)
{
    const struct report_process *left = *(const struct report_process *const *)left_item;
    const struct report_process *right = *(const struct report_process *const *)right_item;
    int order = compare_u64(process_relevance(left), process_relevance(right));
    return order ? order : compare_u64((uintptr_t)left, (uintptr_t)right);
}

static void print_each(struct printer *printer, const struct report *report)
{
    AUTO_OWNER(struct process_list, list) all = {0};
    VECTOR_EACH (process, &report->processes)
        vector_push(&all.list, process);
    print_finding_classes(printer, report, false);
    print_profiles(printer, &all);
    if (!report->merged) {
        print_summary(printer, report, &all);
        vector_sort(&all.list, compare_processes);
    }
    VECTOR_EACH (process, &all.list) {
        text_add(printer->out, process == all.list.items ? "" : "\n\n");
        print_process_head(printer, *process);
        text_add_char(printer->out, '\n');
        print_process_body(printer, *process, false, false);
    }
    struct warnings warnings = {0};
    gather_process_warnings(&all, &warnings);
    print_warnings(printer, &warnings, false);
    warnings_free(&warnings);
}

void format_text(struct text *out, const struct report *report,
                 const struct format_options *options)
{
    struct printer printer = {out, options->color, options->all_frames};
    if (report->processes.count == 1)
        print_single(&printer, report, options->group);
    else if (report->processes.count && options->group)
        print_merged(&printer, report);
    else
        print_each(&printer, report);
    if (report->warnings.list.count)
        text_add_char(out, '\n');
    print_warnings(&printer, &report->warnings, false);
}
