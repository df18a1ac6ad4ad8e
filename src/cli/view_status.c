/* The exit status of view.h. */
#include "cli/messages.h"
#include "cli/view.h"

static bool is_chosen(const struct view *view, pid_t tid)
{
    VECTOR_EACH (chosen, &view->filter.tids)
        if (*chosen == tid)
            return true;
    return false;
}

static bool is_cut_short(const struct report_process *process, int stack)
{
    return stack != NO_STACK && process->stacks.items[stack].end != END_OUTERMOST;
}

/* Whether all that is missing belongs to tasks that --tid leaves out. */
static bool chosen_tasks_are_complete(const struct view *view, const struct report_process *process)
{
    static const char *const about_single_tasks[] = {"no_registers", "stack_incomplete", NULL};
    VECTOR_EACH (warning, &process->warnings.list)
        if (warning->effect == WARNING_INCOMPLETE && !string_in(warning->code, about_single_tasks))
            return false;
    VECTOR_EACH (thread, &process->threads)
        if (is_chosen(view, thread->tid) &&
            ((thread->stack == NO_STACK && thread->state != THREAD_ZOMBIE) ||
             is_cut_short(process, thread->stack) || is_cut_short(process, thread->own_stack)))
            return false;
    VECTOR_EACH (fiber, &process->fibers)
        if (is_chosen(view, fiber->tid) && is_cut_short(process, fiber->stack))
            return false;
    return true;
}

/* --match excuses nothing: the frame that it seeks may be among those that are missing. */
static bool is_complete(const struct view *view, const struct report *report)
{
    if (report_is_complete(report))
        return true;
    if (!view->filter.tids.count || warnings_incomplete(&report->warnings))
        return false;
    VECTOR_EACH (process, &report->processes)
        if (!chosen_tasks_are_complete(view, process))
            return false;
    return true;
}

int view_status(const struct view *view, const struct report *report)
{
    struct verdict verdict =
        view->check ? check_findings(report, &view->rules) : (struct verdict){0};
    if (verdict.is_proven || (view->stuck_for && verdict.longest >= view->stuck_for))
        return EXIT_HANG_FOUND;
    return is_complete(view, report) ? EXIT_COMPLETE : EXIT_INCOMPLETE;
}
