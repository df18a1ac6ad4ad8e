#include "tasks/task.h"

void tasks_add_on_thread(struct tasks *tasks, size_t thread_index, struct task fiber)
{
    struct thread_task *thread = &tasks->threads.items[thread_index];
    const struct trace *trace = &thread->trace;
    fiber.tid = thread->task.tid;
    fiber.stack = NO_STACK;
    if (trace->frames.count) {
        fiber.sp = trace->frames.items[0].sp;
        fiber.base = fiber.base ? fiber.base : trace->base;
    } else if (!fiber.why) {
        fiber.why = "its thread's registers could not be read";
    }
    thread->fiber = (int)tasks->fibers.count;
    vector_push(&tasks->fibers, fiber);
}

int tasks_store_stack(struct tasks *tasks, struct stack_in_progress stack)
{
    stack.table = &tasks->stacks;
    stack.arena = tasks->arena;
    VECTOR_EACH (visitor, &tasks->visitors)
        visitor->visit(visitor->state, &stack);
    if (tasks->last_visitor.visit)
        tasks->last_visitor.visit(tasks->last_visitor.state, &stack);
    return stack_table_add(&tasks->stacks, stack.trace);
}

static void store_thread(struct tasks *tasks, struct snapshot *snapshot, size_t index)
{
    struct thread_task *thread = &tasks->threads.items[index];
    struct trace *trace = &thread->trace;
    // Only now, since a runtime may have cut the stack off at its true base, before the guess.
    VECTOR_EACH (frame, &trace->frames)
        if (frame->guessed && trace->end == END_OUTERMOST)
            trace->end = END_UNCERTAIN;
    splice_frames(trace, &tasks->stacks, thread->script_frames.items, thread->script_frames.count);
    if (!trace->frames.count)
        return;
    struct task *fiber = thread->fiber == NO_FIBER ? NULL : &tasks->fibers.items[thread->fiber];
    thread->task.stack = tasks_store_stack(
        tasks, (struct stack_in_progress){&thread->task, &snapshot->threads.items[index], trace,
                                          &snapshot->bytes.memory, fiber});
    if (fiber)
        fiber->stack = thread->task.stack;
}

void tasks_finish(struct tasks *tasks, struct snapshot *snapshot)
{
    for (size_t i = 0; i < tasks->threads.count; i++)
        store_thread(tasks, snapshot, i);
}

void tasks_free(struct tasks *tasks)
{
    VECTOR_EACH (thread, &tasks->threads) {
        vector_free(&thread->trace.frames);
        vector_free(&thread->script_frames);
    }
    vector_free(&tasks->threads);
    vector_free(&tasks->fibers);
    vector_free(&tasks->kept_alive_by);
    vector_free(&tasks->visitors);
    key_map_free(&tasks->published_ids);
    stack_table_free(&tasks->stacks);
}
