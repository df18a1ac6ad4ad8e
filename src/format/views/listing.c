#include "format/views/listing.h"

#include "report/describe.h"
#include "runtimes/known_names.h"

#define REPEATED_FRAMES_IN_ALL 1000000
#define LEAST_REPEATED_FRAMES 256

void list_tasks(struct task_list *list, const struct report_process *process)
{
    AUTO_FREE(bool) on_thread = xcalloc(process->fibers.count, sizeof(*on_thread));
    VECTOR_EACH (thread, &process->threads) {
        struct listed_task task = {process, thread, .stack = thread->stack};
        if (thread->fiber != NO_FIBER) {
            task.fiber = &process->fibers.items[thread->fiber];
            on_thread[thread->fiber] = true;
        }
        vector_push(&list->tasks, task);
    }
    VECTOR_EACH (thread, &process->threads)
        if (thread->own_stack != NO_STACK)
            vector_push(&list->tasks,
                        (struct listed_task){process, thread, NULL, true, thread->own_stack});
    VECTOR_EACH (fiber, &process->fibers)
        if (!on_thread[fiber - process->fibers.items])
            vector_push(&list->tasks,
                        (struct listed_task){process, NULL, fiber, false, fiber->stack});
}

static void describe_name(struct text *text, const char *name)
{
    if (name)
        text_printf(text, " \"%s\"", name);
}

void describe_task(struct text *text, const struct listed_task *task)
{
    if (task->thread) {
        text_printf(text, "Thread %d", task->thread->tid);
        describe_name(text, thread_name(task->thread));
    }
    if (task->fiber) {
        text_add(text, task->thread ? " on " : "");
        describe_fiber_id(text, task->fiber, !task->thread);
        describe_name(text, task->fiber->name);
    }
}

/* `state` is left out if it is what a wait implies. */
static void describe_state(struct text *text, const struct report_process *process,
                           const char *state, bool implied, const struct wait *wait)
{
    if (!wait || !implied)
        text_printf(text, "%s%s", state, wait ? ", " : "");
    if (wait)
        describe_wait(text, process, wait);
}

void describe_activity(struct text *text, const struct listed_task *task)
{
    const struct report_thread *thread = task->thread;
    const struct task *fiber = task->fiber;
    if (task->is_own_stack)
        text_add(text, "switched away to a fiber");
    else if (thread)
        describe_state(text, task->process, thread_state_words(thread),
                       thread->state == THREAD_SLEEPING, thread->wait);
    if (thread && thread_has_moved(thread) && task->stack != NO_STACK)
        text_add(text, " (moved while being read)");
    if (!fiber || (thread && fiber->state == FIBER_RUNNING && !fiber->wait))
        return;
    if (thread)
        text_printf(text, "; the %s is ", fiber_noun(fiber->runtime));
    describe_state(text, task->process, fiber_state_names[fiber->state],
                   fiber->state == FIBER_PARKED, fiber->wait);
    if (!fiber->certain)
        text_add(text, " (may be abandoned, or have moved)");
}

void describe_report(struct text *text, const struct report *report,
                     const struct process_list *shown)
{
    int64_t time = 0;
    VECTOR_EACH (process, &shown->list)
        time = MAX(time, (*process)->time);
    describe_processes(text, shown);
    if (time) {
        text_add(text, ", ");
        describe_time(text, time);
    }
    if (report->processes.count > shown->list.count) {
        text_add(text, " (the last of ");
        describe_count(text, report->processes.count, "dump", "dumps");
        text_add_char(text, ')');
    }
    text_add(text, ": ");
    describe_task_totals(text, shown);
}

void unroll_stack(const struct report_stack *stack, size_t limit, struct unrolled_stack *unrolled)
{
    unrolled->frames.count = 0;
    for (size_t at = 0, length; at < stack->frames.count; at += length) {
        const struct report_frame *first = &stack->frames.items[at];
        length = MIN(MAX(first->repeat_frames, 1), stack->frames.count - at);
        uint64_t repeats = first->repeat_frames ? MAX(first->repeat_times, 1) - 1 : 0;
        uint64_t written = MIN(repeats, limit / length);
        limit -= written * length;
        for (uint64_t round = 0; round <= written; round++)
            for (size_t i = 0; i < length; i++)
                vector_push(&unrolled->frames, (struct unrolled_frame){first + i});
        vector_last(&unrolled->frames)->left_out =
            (repeats - written) * length + first[length - 1].omitted;
    }
}

struct stack_texts write_stacks(const struct report_process *process, const struct task_list *list,
                                stack_writer *write, void *argument)
{
    AUTO_FREE(bool) recursive = xcalloc(process->stacks.count, sizeof(*recursive));
    VECTOR_EACH (stack, &process->stacks)
        VECTOR_EACH (frame, &stack->frames)
            recursive[stack - process->stacks.items] |= frame->repeat_frames > 0;
    size_t copies = 0;
    VECTOR_EACH (task, &list->tasks)
        copies += task->stack != NO_STACK && recursive[task->stack];
    size_t limit = MAX(REPEATED_FRAMES_IN_ALL / MAX(copies, 1), LEAST_REPEATED_FRAMES);

    struct stack_texts texts = {0};
    struct unrolled_stack unrolled = {0};
    VECTOR_EACH (stack, &process->stacks) {
        vector_push(&texts.list, (struct text){0});
        unroll_stack(stack, limit, &unrolled);
        write(vector_last(&texts.list), process, stack, &unrolled, argument);
    }
    vector_free(&unrolled.frames);
    return texts;
}

void stack_texts_free(struct stack_texts *texts)
{
    VECTOR_EACH (text, &texts->list)
        text_free(text);
    vector_free(&texts->list);
}
