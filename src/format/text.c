/* The text report: the cause first, then the tasks, then how far it can be trusted. */
#include "format/text_merged.h"
#include "format/text_process.h"

static void print_single(struct printer *printer, const struct report *report, bool group)
{
    print_process_head(printer, report->processes.items, false);
    text_add_char(printer->out, '\n');
    print_findings(printer, report);
    print_process_body(printer, report->processes.items, group);
}

static void print_each(struct printer *printer, const struct report *report, bool group)
{
    print_finding_classes(printer, report, group);
    VECTOR_EACH (process, &report->processes) {
        if (process != report->processes.items)
            text_add(printer->out, "\n\n");
        print_process_head(printer, process, true);
        text_add_char(printer->out, '\n');
        print_process_body(printer, process, group);
    }
}

void format_text(struct text *out, const struct report *report,
                 const struct format_options *options)
{
    struct printer printer = {out, options->color};
    if (report->processes.count == 1)
        print_single(&printer, report, options->group);
    else if (report->processes.count && report->merged && options->group)
        print_merged(&printer, report);
    else
        print_each(&printer, report, options->group);
    if (report->warnings.list.count)
        text_add_char(out, '\n');
    print_warnings(&printer, &report->warnings);
}
