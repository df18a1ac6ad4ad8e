#include "runtimes/tasks.h"

void tasks_add_on_thread(struct tasks *tasks, size_t thread_index, pid_t tid, struct fiber fiber)
{
    struct thread_task *thread = &tasks->threads.items[thread_index];
    const struct trace *trace = &thread->trace;
    fiber.tid = tid;
    fiber.stack = NO_STACK;
    if (trace->frames.count) {
        fiber.stack = stack_table_add(&tasks->stacks, trace);
        fiber.sp = trace->frames.items[0].sp;
        fiber.base = fiber.base ? fiber.base : trace->base;
    } else if (!fiber.why) {
        fiber.why = "its thread's registers could not be read";
    }
    thread->fiber = (int)tasks->fibers.count;
    vector_push(&tasks->fibers, fiber);
}

void tasks_free(struct tasks *tasks)
{
    VECTOR_EACH (thread, &tasks->threads)
        vector_free(&thread->trace.frames);
    vector_free(&tasks->threads);
    vector_free(&tasks->fibers);
    stack_table_free(&tasks->stacks);
    arena_free(&tasks->arena);
}
