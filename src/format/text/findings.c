#include "format/text/parts.h"

#include "report/describe.h"
#include "report/finding_types.h"
#include "report/frame_roles.h"
#include "report/short_name.h"
#include "report/task_view.h"

#define MAX_CYCLE_LINES 16
#define MAX_WAITER_LINES 4
#define MAX_BLOCKED_NAMED 8
#define FUNCTION_COLUMNS 60
#define INDENT 2
#define DETAIL_INDENT 6

static void print_heading(struct printer *printer, const struct finding *finding)
{
    AUTO_TEXT struct text heading = {0};
    if (!finding->certain && !finding_is(finding, DESCRIBES))
        text_add(&heading, finding->motion ? "POSSIBLY " : "POSSIBLE ");
    for (const char *at = finding->name; *at; at++)
        text_add_char(&heading, *at == '_'                 ? ' '
                                : *at >= 'a' && *at <= 'z' ? *at - 'a' + 'A'
                                                           : *at);
    print_styled(printer, finding_is_harmless(finding) ? STYLE_HEADING : STYLE_ALERT,
                 heading.bytes);
}

static void print_frame(struct printer *printer, const char *introduction,
                        const struct task_view *view, const struct report_frame *frame)
{
    AUTO_TEXT struct text text = {0};
    describe_function(&text, view->process, frame);
    shorten_name(&text, FUNCTION_COLUMNS);
    print_spaces(printer, DETAIL_INDENT);
    print_styled(printer, STYLE_PLAIN, introduction);
    print_styled(printer, STYLE_FUNCTION, text_string(&text));
    if (frame->file) {
        text_truncate(&text, 0);
        describe_line(&text, frame->file, frame->line);
        text_add(printer->out, " (");
        print_styled(printer, STYLE_PLACE, text_string(&text));
        text_add_char(printer->out, ')');
    }
    text_add_char(printer->out, '\n');
}

/* Where the user's own code is, and what a signal handler has interrupted. */
static void print_places(struct printer *printer, const struct task_view *view, bool needs_line)
{
    if (!view->stack || !view->stack->frames.count)
        return;
    const struct report_frame *own = first_own_frame(view->stack, view->stack->frames.items);
    const struct report_frame *signal = first_signal_frame(view->stack);
    if (own && (!signal || own < signal) && (own->file || !needs_line))
        print_frame(printer, "in ", view, own);
    const struct report_frame *caller = signal ? first_own_frame(view->stack, signal) : NULL;
    if (!caller)
        return;
    if (own && own < signal - 1 && signal[-1].role == FRAME_OWN)
        print_frame(printer, "called from the signal handler ", view, signal - 1);
    if (caller - 1 != signal)
        print_frame(printer, "the signal interrupted ", view, caller - 1);
    print_frame(printer, caller - 1 != signal ? "called from " : "the signal interrupted ", view,
                caller);
}

static void print_task(struct printer *printer, const struct task_view *view, bool with_process,
                       void (*describe)(struct text *, const struct task_view *), bool needs_line)
{
    AUTO_TEXT struct text line = {0};
    describe_task_name(&line, view, with_process);
    text_add_char(&line, ' ');
    describe(&line, view);
    print_line(printer, STYLE_PLAIN, line.bytes, INDENT);
    print_places(printer, view, needs_line);
}

/* "3 more tasks <what>: 4245, 4246, fiber 7". */
static void print_others(struct printer *printer, const struct report *report,
                         const struct task_ref *refs, size_t count, const char *singular,
                         const char *plural)
{
    if (!count)
        return;
    AUTO_TEXT struct text line = {0};
    describe_count(&line, count, singular, plural);
    for (size_t i = 0; i < MIN(count, MAX_BLOCKED_NAMED); i++) {
        text_add(&line, i ? ", " : ": ");
        if (refs[i].fiber)
            text_printf(&line, "%s %s",
                        process_fiber_noun(&report->processes.items[refs[i].process]),
                        refs[i].fiber);
        else
            text_printf(&line, "%d", refs[i].tid);
    }
    if (count > MAX_BLOCKED_NAMED)
        text_add(&line, ", …");
    print_line(printer, STYLE_PLAIN, line.bytes, INDENT);
}

/* A mutex that another thread is meant to unlock looks just like one that was locked twice. */
static bool may_be_semaphore(const struct finding *finding, const struct task_view *waiter)
{
    return !finding->certain && finding->task_count == 1 && waiter->thread && waiter->wait &&
           wait_is_certain(waiter->wait) && !wait_is_timed(waiter->wait) &&
           same_string(waiter->wait->kind, "mutex") && finding_is(finding, PROVES_HANG);
}

/* False, with nothing printed, if its summary must do, as when a task has been filtered out. */
static bool print_explained(struct printer *printer, const struct report *report,
                            const struct finding *finding)
{
    if (!finding_is(finding, LISTS_WAITS) || !finding->task_count)
        return false;
    bool is_chain = finding_is(finding, ENDS_IN_CAUSE), is_part = finding_is(finding, IS_SEQUENCE);
    size_t waiter_count = finding_waiters(report, finding).count;
    bool has_holder = waiter_count < finding->task_count;
    size_t shown = MIN(waiter_count, is_part ? MAX_CYCLE_LINES : MAX_WAITER_LINES);
    // A chain's end matters most.
    size_t first = is_chain ? waiter_count - shown : 0;
    struct task_view waiters[MAX_CYCLE_LINES], holder;
    for (size_t i = 0; i < shown; i++)
        if (!task_view_find(report, &finding->tasks[first + i], &waiters[i]))
            return false;
    if (has_holder && !task_view_find(report, &finding->tasks[waiter_count], &holder))
        return false;

    AUTO_TEXT struct text subtitle = {0};
    describe_finding_subtitle(&subtitle, report, finding);
    print_styled(printer, STYLE_HEADING, text_string(&subtitle));
    text_add_char(printer->out, '\n');

    bool with_process = report->processes.count > 1;
    if (has_holder)
        print_task(printer, &holder, with_process, describe_suspension, false);
    for (size_t i = 0; i < shown; i++)
        print_task(printer, &waiters[i], with_process, describe_task_wait, is_chain);

    print_others(printer, report, finding->tasks + (is_chain ? 0 : shown), waiter_count - shown,
                 is_part ? "more task is part of it" : "more task waits for the same holder",
                 is_part ? "more tasks are part of it" : "more tasks wait for the same holder");
    if (shown && may_be_semaphore(finding, waiters))
        print_line(printer, STYLE_PLAIN,
                   "unless another thread unlocks it, which POSIX does not allow", INDENT);
    return true;
}

/* One task for each of the first few stacks. */
static void print_examples(struct printer *printer, const struct report *report,
                           const struct finding *finding)
{
    const struct report_stack *shown[MAX_WAITER_LINES];
    size_t count = 0;
    for (size_t i = 0; i < MIN(finding->task_count, MAX_CYCLE_LINES) && count < ARRAY_SIZE(shown);
         i++) {
        struct task_view view;
        bool is_new = task_view_find(report, &finding->tasks[i], &view);
        for (size_t k = 0; is_new && k < count; k++)
            is_new = shown[k] != view.stack;
        if (!is_new)
            continue;
        shown[count++] = view.stack;
        print_task(printer, &view, report->processes.count > 1, describe_task_wait, false);
    }
}

void print_findings(struct printer *printer, const struct report *report)
{
    VECTOR_EACH (finding, &report->findings) {
        print_heading(printer, finding);
        if (!print_explained(printer, report, finding)) {
            text_add_char(printer->out, '\n');
            print_line(printer, STYLE_PLAIN, finding->summary ? finding->summary : "", INDENT);
        }
        if (finding_is(finding, SHOWS_TASKS))
            print_examples(printer, report, finding);
        print_others(printer, report, finding->blocked, finding->blocked_count,
                     "task queues behind it", "tasks queue behind it");
        text_add_char(printer->out, '\n');
    }
}
