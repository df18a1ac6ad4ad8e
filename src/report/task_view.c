#include "report/task_view.h"

#include "report/describe.h"
#include "report/frame_roles.h"

struct task_view task_view_at(const struct report_process *process, size_t index)
{
    if (index < process->threads.count) {
        const struct report_thread *thread = &process->threads.items[index];
        return (struct task_view){process, thread, NULL, thread->wait,
                                  report_stack_at(process, thread->stack)};
    }
    const struct task *fiber = &process->fibers.items[index - process->threads.count];
    return (struct task_view){process, NULL, fiber, fiber->wait,
                              report_stack_at(process, fiber->stack)};
}

bool task_view_find(const struct report *report, const struct task_ref *ref, struct task_view *view)
{
    if (ref->process < 0 || (size_t)ref->process >= report->processes.count)
        return false;
    const struct report_process *process = &report->processes.items[ref->process];
    size_t threads = process->threads.count;
    size_t end = ref->fiber ? threads + process->fibers.count : threads;
    *view = (struct task_view){.process = process};
    for (size_t i = ref->fiber ? threads : 0; i < end; i++) {
        if (ref->fiber ? same_string(process->fibers.items[i - threads].id, ref->fiber)
                       : process->threads.items[i].tid == ref->tid) {
            *view = task_view_at(process, i);
            return true;
        }
    }
    return false;
}

const char *task_noun(const struct report *report, const struct task_ref *task)
{
    return !task->fiber ? "thread"
           : (size_t)task->process < report->processes.count
               ? process_fiber_noun(&report->processes.items[task->process])
               : "fiber";
}

struct source_place task_place(const struct task_view *view)
{
    if (view->thread && view->thread->loops_in.function)
        return view->thread->loops_in;
    const struct report_frame *own =
        view->stack ? first_own_frame(view->stack, view->stack->frames.items) : NULL;
    return own ? (struct source_place){own->function, own->file, own->line}
               : (struct source_place){0};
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
