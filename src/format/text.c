/* The text report: the cause first, then the tasks, then how far it can be trusted. */
#include "format/text_entry.h"
#include "report/describe.h"
#include "report/groups.h"
#include "report/ranges.h"

#define MAX_RUNTIMES 4
#define MAX_COMMAND_BYTES 280

static void print_title(struct printer *printer, const struct report_process *process)
{
    AUTO_TEXT struct text title = {0};
    text_printf(&title, "%s (pid %d", process->name ? process->name : "process", process->pid);
    if (process->inner_pid)
        text_printf(&title, ", %d inside its namespace", process->inner_pid);
    text_add_char(&title, ')');
    if (process->host)
        text_printf(&title, " on %s", process->host);
    text_add(&title, ", ");
    describe_time(&title, process->time);
    print_line(printer, STYLE_HEADING, title.bytes, 0);
}

static void describe_shown(struct text *text, size_t shown, size_t filtered_out,
                           const char *singular, const char *plural)
{
    if (filtered_out) {
        text_add_count(text, shown);
        text_add(text, " of ");
    }
    describe_count(text, shown + filtered_out, singular, plural);
}

static void describe_runtimes(struct text *text, const struct report_process *process)
{
    struct name_set runtimes = {0};
    const char *last = NULL;
    VECTOR_EACH (fiber, &process->fibers) {
        if (!same_string(fiber->runtime, last))
            name_set_add_whole(&runtimes, fiber->runtime);
        last = fiber->runtime;
    }
    if (runtimes.names.count) {
        text_add(text, " (");
        name_set_describe(&runtimes, text, "", MAX_RUNTIMES);
        text_add_char(text, ')');
    }
    name_set_free(&runtimes);
}

static void print_totals(struct printer *printer, const struct report_process *process)
{
    AUTO_TEXT struct text line = {0};
    describe_shown(&line, process->threads.count, process->threads_filtered_out, "thread",
                   "threads");
    if (process->fibers.count || process->fibers_filtered_out) {
        text_add(&line, ", ");
        describe_shown(&line, process->fibers.count, process->fibers_filtered_out, "fiber",
                       "fibers");
        describe_runtimes(&line, process);
    }
    if (process->pause.world || process->pause.longest_hold) {
        text_add(&line, ", world stopped ");
        text_add_duration(&line, process->pause.world);
        text_add(&line, ", longest hold ");
        text_add_duration(&line, process->pause.longest_hold);
    } else {
        text_add(&line, ", not stopped");
    }
    if (process->tracer_pid)
        text_printf(&line, ", traced by %s (pid %d)",
                    process->tracer_name ? process->tracer_name : "a debugger",
                    process->tracer_pid);
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
}

/* Among several processes, the arguments tell one python3 from another. */
static void print_command(struct printer *printer, const struct report_process *process)
{
    AUTO_TEXT struct text line = {0};
    text_add(&line, "$");
    VECTOR_EACH (word, &process->command) {
        if (line.length + strlen(*word) > MAX_COMMAND_BYTES) {
            text_add(&line, " …");
            break;
        }
        text_printf(&line, " %s", *word);
    }
    if (process->command.count)
        print_line(printer, STYLE_FAINT, line.bytes, 0);
}

static size_t count_uncertain_fibers(const struct report_process *process)
{
    size_t count = 0;
    VECTOR_EACH (fiber, &process->fibers)
        count += !fiber->certain;
    return count;
}

static void print_tasks(struct printer *printer, const struct report_process *process, bool merge)
{
    struct task_groups groups = {0};
    group_tasks(process, merge, &groups);
    struct entry entry = {.mark_uncertain =
                              count_uncertain_fibers(process) < process->fibers.count};
    VECTOR_EACH (group, &groups.list) {
        entry.tasks.count = 0;
        entry.indent = group->bound ? 2 : 0;
        VECTOR_EACH (member, &group->members)
            entry_add_task(&entry, process, group->of_fibers, *member);
        print_entry(printer, &entry);
    }
    vector_free(&entry.tasks);
    task_groups_free(&groups);
}

static void print_uncertainty(struct printer *printer, const struct report_process *process)
{
    size_t count = count_uncertain_fibers(process);
    if (!count)
        return;
    size_t column = print_styled(printer, STYLE_HEADING, "Note: ");
    AUTO_FREE char *note = xasprintf(
        "%s may have been abandoned: memory cannot tell a parked fiber from one that will never be "
        "resumed",
        count < process->fibers.count ? "fibers marked uncertain" : "any of these fibers");
    print_wrapped(printer, STYLE_PLAIN, note, column, column);
    text_add_char(printer->out, '\n');
}

static void describe_incomplete(struct text *text, const size_t *by_end, size_t total)
{
    text_add_count(text, by_end[END_OUTERMOST]);
    text_add(text, " of ");
    describe_count(text, total, "distinct stack", "distinct stacks");
    text_add(text, by_end[END_OUTERMOST] == 1 ? " is complete." : " are complete.");
    const char *separator = " Incomplete: ";
    for (enum stack_end end = END_OUTERMOST + 1; end <= END_UNKNOWN; end++) {
        if (!by_end[end])
            continue;
        text_add(text, separator);
        text_add_count(text, by_end[end]);
        text_printf(text, " %s", stack_end_names[end]);
        separator = ", ";
    }
    text_add_char(text, '.');
}

static void print_closing_count(struct printer *printer, const struct report_process *process)
{
    size_t by_end[END_UNKNOWN + 1] = {0}, total = process->stacks.count, stackless = 0;
    VECTOR_EACH (stack, &process->stacks)
        by_end[stack->end]++;
    VECTOR_EACH (thread, &process->threads)
        stackless += thread->stack == NO_STACK;

    AUTO_TEXT struct text line = {0};
    if (by_end[END_OUTERMOST] < total) {
        describe_incomplete(&line, by_end, total);
    } else if (total > 1) {
        text_add(&line, "All ");
        text_add_count(&line, total);
        text_add(&line, " distinct stacks are complete.");
    } else if (total) {
        text_add(&line, "The stack is complete.");
    } else {
        bool any = process->threads.count || process->fibers.count;
        text_add(&line, any ? "There are no stacks." : "No task matches.");
    }
    if (stackless && total) {
        text_add_char(&line, ' ');
        describe_count(&line, stackless, "thread has no stack.", "threads have no stack.");
    }
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
}

void format_text(struct text *out, const struct report *report,
                 const struct format_options *options)
{
    struct printer printer = {out, options->color};
    bool several = report->processes.count != 1;
    if (several)
        print_findings(&printer, report);
    VECTOR_EACH (process, &report->processes) {
        if (process != report->processes.items)
            text_add(out, "\n\n");
        print_title(&printer, process);
        if (several)
            print_command(&printer, process);
        print_totals(&printer, process);
        text_add_char(out, '\n');
        if (!several)
            print_findings(&printer, report);
        print_tasks(&printer, process, options->group);
        print_uncertainty(&printer, process);
        print_warnings(&printer, &process->warnings);
        print_closing_count(&printer, process);
    }
    if (report->warnings.list.count)
        text_add_char(out, '\n');
    print_warnings(&printer, &report->warnings);
}
