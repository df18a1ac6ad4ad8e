#include "format/text/process.h"

#include "format/text/entry.h"
#include "format/text/keepers.h"
#include "format/text/summary.h"
#include "format/text/vitals.h"
#include "report/describe.h"
#include "report/group/groups.h"
#include "report/group/ranges.h"
#include <inttypes.h>

#define MAX_RUNTIMES 4

static void print_title(struct printer *printer, const struct report_process *process)
{
    AUTO_TEXT struct text title = {0};
    text_printf(&title, "%s (pid %d", process->name ? process->name : "process", process->pid);
    if (process->inner_pid)
        text_printf(&title, ", %d inside its namespace", process->inner_pid);
    if (process->has_rank)
        text_printf(&title, ", rank %u", process->rank);
    text_add_char(&title, ')');
    if (process->host)
        text_printf(&title, " on %s", process->host);
    if (process->time) {
        text_add(&title, ", ");
        describe_time(&title, process->time);
    }
    print_line(printer, STYLE_HEADING, title.bytes, 0);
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

void describe_pause(struct text *line, struct pause pause, bool from_core)
{
    if (pause.world) {
        text_add(line, ", world stopped ");
        text_add_duration(line, pause.world);
    }
    if (pause.longest_hold) {
        text_add(line, ", longest hold ");
        text_add_duration(line, pause.longest_hold);
        if (pause.stops > 1) {
            text_printf(line, " (%" PRIu64 " stops, ", pause.stops);
            text_add_duration(line, pause.total);
            text_add(line, " in all)");
        }
    } else if (!pause.world) {
        text_add(line, from_core ? ", from a core file" : ", read without a pause");
    }
}

static void print_totals(struct printer *printer, const struct report_process *process)
{
    AUTO_TEXT struct text line = {0};
    describe_shown(&line, process->threads.count, process->threads_filtered_out, "thread");
    if (process->fibers.count || process->fibers_filtered_out) {
        text_add(&line, ", ");
        describe_shown(&line, process->fibers.count, process->fibers_filtered_out,
                       process_fiber_noun(process));
        if (string_in(process_fiber_noun(process), LIST("fiber", "task")))
            describe_runtimes(&line, process);
    }
    describe_pause(&line, process->pause, process->from_core);
    if (process->tracer_pid)
        text_printf(&line, ", traced by %s (pid %d)",
                    process->tracer_name ? process->tracer_name : "a debugger",
                    process->tracer_pid);
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
}

void tally_tasks(struct tally *tally, const struct report_process *process)
{
    tally->threads += process->threads.count;
    tally->fibers += process->fibers.count;
    VECTOR_EACH (warning, &process->warnings.list)
        tally->lacks_a_language |=
            string_in(warning->code, LIST("script_frames_unread", "runtime_unsupported"));
    VECTOR_EACH (thread, &process->threads)
        tally->threads_without_stack += thread->stack == NO_STACK;
    VECTOR_EACH (fiber, &process->fibers)
        tally->uncertain_fibers += !fiber->certain;
}

void tally_stack(struct tally *tally, const struct report_stack *stack)
{
    tally->stacks++;
    tally->stacks_by_end[stack->end]++;
}

static void print_tasks(struct printer *printer, const struct report_process *process, bool merge,
                        bool mark_uncertain)
{
    struct task_groups groups = {0};
    group_tasks(process, merge, &groups);
    struct entry entry = {.mark_uncertain = mark_uncertain};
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

void print_uncertainty(struct printer *printer, const struct tally *tally)
{
    if (!tally->uncertain_fibers)
        return;
    size_t column = print_styled(printer, STYLE_HEADING, "Note: ");
    AUTO_FREE(char)
    note = xasprintf(
        "%s may have been abandoned, which memory cannot tell from parked, or have moved while "
        "being read",
        tally->uncertain_fibers < tally->fibers ? "fibers marked uncertain"
                                                : "any of these fibers");
    print_wrapped(printer, STYLE_PLAIN, note, column, column);
    text_add_char(printer->out, '\n');
}

static void describe_incomplete(struct text *text, const size_t *by_end, size_t total)
{
    text_add_count(text, by_end[END_OUTERMOST]);
    text_add(text, " of ");
    describe_count(text, total, "distinct stack", "distinct stacks");
    text_add(text, by_end[END_OUTERMOST] == 1 || total == 1 ? " is complete." : " are complete.");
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

void print_closing_count(struct printer *printer, const struct tally *tally)
{
    const size_t *by_end = tally->stacks_by_end;
    size_t total = tally->stacks, stackless = tally->threads_without_stack;
    AUTO_TEXT struct text line = {0};
    if (by_end[END_OUTERMOST] < total) {
        describe_incomplete(&line, by_end, total);
    } else if (total && tally->lacks_a_language) {
        text_add(&line, "Only the native frames are complete: see the top of the report.");
    } else if (total > 1) {
        text_add(&line, "All ");
        text_add_count(&line, total);
        text_add(&line, " distinct stacks are complete.");
    } else if (total) {
        text_add(&line, "The stack is complete.");
    } else {
        bool any = tally->threads || tally->fibers;
        text_add(&line, any ? "There are no stacks." : "No task matches.");
    }
    if (stackless && total) {
        text_add_char(&line, ' ');
        describe_count(&line, stackless, "thread has no stack.", "threads have no stack.");
    }
    print_line(printer, STYLE_PLAIN, line.bytes, 0);
}

void print_process_head(struct printer *printer, const struct report_process *process)
{
    print_title(printer, process);
    print_command(printer, process, 0);
    print_totals(printer, process);
    print_vitals(printer, process, false);
    print_keepers(printer, process);
    print_alerts(printer, &(struct process_list){{&process, 1}});
}

void print_process_body(struct printer *printer, const struct report_process *process, bool group,
                        bool with_warnings)
{
    struct tally tally = {0};
    tally_tasks(&tally, process);
    VECTOR_EACH (stack, &process->stacks)
        tally_stack(&tally, stack);
    print_tasks(printer, process, group, tally.uncertain_fibers < tally.fibers);
    print_uncertainty(printer, &tally);
    if (with_warnings)
        print_warnings(printer, &process->warnings, false);
    print_closing_count(printer, &tally);
}
