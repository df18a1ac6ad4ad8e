#include "report/task_view.h"

#include "report/describe.h"

bool task_view_find(const struct report *report, const struct task_ref *ref, struct task_view *view)
{
    if (ref->process < 0 || (size_t)ref->process >= report->processes.count)
        return false;
    const struct report_process *process = &report->processes.items[ref->process];
    *view = (struct task_view){.process = process};
    int stack = NO_STACK;
    for (size_t i = 0; ref->fiber && !view->fiber && i < process->fibers.count; i++) {
        const struct task *fiber = &process->fibers.items[i];
        if (same_string(fiber->id, ref->fiber)) {
            *view = (struct task_view){process, .fiber = fiber, .wait = fiber->wait};
            stack = fiber->stack;
        }
    }
    for (size_t i = 0; !ref->fiber && !view->thread && i < process->threads.count; i++) {
        const struct report_thread *thread = &process->threads.items[i];
        if (thread->tid == ref->tid) {
            *view = (struct task_view){process, .thread = thread, .wait = thread->wait};
            stack = thread->stack;
        }
    }
    if (stack != NO_STACK)
        view->stack = &process->stacks.items[stack];
    return view->thread || view->fiber;
}

void describe_task_name(struct text *text, const struct task_view *view, bool with_process)
{
    const char *name = view->fiber ? view->fiber->name : thread_name(view->thread);
    bool is_main = view->thread && view->thread->tid == view->process->pid;
    if (view->fiber)
        describe_fiber_id(text, view->fiber, false);
    else
        text_printf(text, "%s%d", with_process && is_main ? "process " : "", view->thread->tid);
    AUTO_TEXT struct text title = {0};
    if (with_process && is_main && describe_title(&title, view->process))
        name = title.bytes;
    if (name)
        text_printf(text, " \"%s\"", name);
    if (with_process && !is_main)
        text_printf(text, " of process %d", view->process->pid);
}

void describe_task_wait(struct text *text, const struct task_view *view)
{
    text_add(text, "is ");
    if (!view->wait || !view->wait->description) {
        bool runs = view->thread ? view->thread->state == THREAD_RUNNING
                                 : view->fiber->state == FIBER_RUNNING;
        text_add(text, runs ? "running" : "blocked");
        return;
    }
    text_add(text, view->wait->description);
    wait_describe_holders(text, view->wait, view->process);
}

void describe_suspension(struct text *text, const struct task_view *view)
{
    enum thread_state state = view->thread ? view->thread->state : THREAD_STATE_UNKNOWN;
    if (state == THREAD_STOPPED) {
        text_add(text, "is ");
        describe_stop(text, view->process);
    } else if (state == THREAD_UNINTERRUPTIBLE) {
        text_add(text, "is in uninterruptible sleep");
        if (view->wait && view->wait->description)
            text_printf(text, ", %s", view->wait->description);
    } else {
        text_add(text, "is in a signal handler");
    }
}
