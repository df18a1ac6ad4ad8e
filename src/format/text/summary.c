#include "format/text/summary.h"

#include "format/overview.h"
#include "format/peers.h"
#include "report/describe.h"
#include "report/frame_roles.h"
#include "report/group/gathered_warnings.h"

#include <inttypes.h>

#define MOST_ALERTS 4
#define MOST_IDS 8

static void print_overview(struct printer *printer, const struct process_list *shown)
{
    struct overview overview = {0};
    overview_build(&overview, shown);
    AUTO_TEXT struct text text = {0};
    describe_peers_at_work(&text, shown);
    if (!overview.lines.count && !text.length) {
        overview_free(&overview);
        return;
    }
    print_line(printer, STYLE_HEADING, "Overview", 0);
    if (text.length)
        print_line(printer, STYLE_PLAIN, text.bytes, 2);
    VECTOR_EACH (line, &overview.lines) {
        text_truncate(&text, 0);
        text_printf(&text, "%s%s%s: %s", line->who, *line->place ? " in " : "", line->place,
                    line->activity);
        print_line(printer, STYLE_PLAIN, text.bytes, 2);
    }
    text_add_char(printer->out, '\n');
    overview_free(&overview);
}

static bool has_outside_holder(const struct wait *wait, const struct hash_map *reported)
{
    for (size_t i = 0; wait && i < wait->holder_count; i++)
        if (!wait->holders[i].exited && !hash_map_find(reported, (uint64_t)wait->holders[i].pid))
            return true;
    return false;
}

static void print_next_step(struct printer *printer, const struct report *report,
                            const struct process_list *shown)
{
    struct hash_map reported = {0};
    VECTOR_EACH (process, &report->processes)
        hash_map_put(&reported, (uint64_t)process->pid, 1);
    AUTO_TEXT struct text ids = {0};
    size_t count = 0;
    VECTOR_EACH (process, &shown->list) {
        bool leads_out = false;
        VECTOR_EACH (thread, &(*process)->threads)
            leads_out |= has_outside_holder(thread->wait, &reported);
        if (leads_out && count++ < MOST_IDS)
            text_printf(&ids, "%s%d", ids.length ? "," : "", (*process)->pid);
    }
    hash_map_free(&reported);
    if (!count || report->has_followed)
        return;
    AUTO_FREE(char)
    line = xasprintf("To see the processes that it waits for: stackdump -p %s --follow", ids.bytes);
    print_line(printer, STYLE_PLAIN, line, 0);
    text_add_char(printer->out, '\n');
}

void print_summary(struct printer *printer, const struct report *report,
                   const struct process_list *shown)
{
    print_overview(printer, shown);
    print_next_step(printer, report, shown);
}

static void describe_death(struct text *line, const struct report_process *process)
{
    text_printf(line, "KILLED by %s", process->fatal_signal);
    if (process->has_fault_address)
        text_printf(line, " at address 0x%" PRIx64, process->fault_address);
    text_printf(line, ", in thread %d", process->fatal_tid);
    VECTOR_EACH (thread, &process->threads) {
        const struct report_stack *stack = report_stack_at(process, thread->stack);
        const struct report_frame *frame = stack ? telling_frame(stack) : NULL;
        if (thread->tid == process->fatal_tid && frame && frame->function) {
            text_add(line, ", in ");
            describe_place(line, (struct source_place){frame->function, frame->file, frame->line});
        }
    }
}

void print_alerts(struct printer *printer, const struct process_list *shown)
{
    size_t stopped = 0, killed = 0, replaced = 0;
    VECTOR_EACH (each, &shown->list) {
        const struct report_process *process = *each;
        AUTO_TEXT struct text line = {0};
        if (process->fatal_signal && killed++ < MOST_ALERTS) {
            describe_death(&line, process);
            print_line(printer, STYLE_ALERT, line.bytes, 0);
        } else if (process->is_stopped && stopped++ < MOST_ALERTS) {
            text_printf(&line, "STOPPED: process %d is ", process->pid);
            describe_stop(&line, process);
            print_line(printer, STYLE_ALERT, line.bytes, 0);
        }
        if (process->executable_deleted && !replaced++)
            print_line(
                printer, STYLE_ALERT,
                shown->list.count > 1
                    ? "Some executables have been deleted or replaced since they were started."
                    : "Its executable has been deleted or replaced since it was started.",
                0);
    }
    struct warnings warnings = {0};
    gather_process_warnings(shown, &warnings);
    print_warnings(printer, &warnings, true);
    warnings_free(&warnings);
}
