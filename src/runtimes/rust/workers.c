#include "runtimes/rust/workers.h"

#include "base/text.h"
#include "symbolize/demangle.h"

enum role { OTHER, FREE, BLOCKED };

/* The newer kind of symbol has its generic arguments in it, so only its start counts. */
const char *rust_symbol_of(struct module *module, const struct trace_frame *frame,
                           struct arena *arena)
{
    const char *symbol = module_symbol_at(module, trace_frame_address(frame), arena, NULL);
    const char *name = symbol ? demangle(arena, symbol) : "";
    return name + (*name == '<');
}

bool tokio_is_harness(const char *name)
{
    return string_matches(
        name, LIST("tokio::runtime::task::harness::*", "tokio::runtime::task::raw::poll*"));
}

static enum role role_of(struct task_walk *walk, struct module *module, const struct thread *thread)
{
    struct arena arena = {0};
    enum role role = OTHER;
    bool is_in_task = false;
    const struct trace *trace = walk_trace(walk, thread);
    for (size_t i = 0; !role && i < trace->frames.count; i++) {
        const char *name = rust_symbol_of(module, &trace->frames.items[i], &arena);
        // A task that calls block_in_place has handed its work on to another thread.
        if (string_matches(name, LIST("tokio::*block_in_place*")))
            break;
        if (string_matches(name, LIST("tokio::runtime::*::worker::Context*::run*",
                                      "tokio::runtime::*::worker::run*")))
            role = is_in_task && thread->state != THREAD_RUNNING ? BLOCKED : FREE;
        is_in_task |= tokio_is_harness(name);
    }
    arena_free(&arena);
    return role;
}

void tokio_observe_workers(struct task_walk *walk, struct module *module)
{
    struct tasks *tasks = walk->tasks;
    struct observation seen = {POOL_IS_FULL, .pool.name = "tokio"};
    for (size_t i = 0; i < walk->reader->thread_count; i++) {
        const struct thread *thread = &walk->reader->threads[i];
        enum role role = role_of(walk, module, thread);
        if (role == FREE || (thread->state == THREAD_RUNNING && !thread_has_registers(thread)))
            return;
        if (role == BLOCKED)
            task_ids_add(tasks->arena, &seen.tasks, (struct task_id){thread->tid});
    }
    VECTOR_EACH (task, &tasks->fibers)
        seen.pool.queued += task->state == FIBER_RUNNABLE || task->state == FIBER_NEW;
    // With all workers blocked no timer or socket wakes a task, so an empty queue means nothing.
    seen.pool.has_queued = seen.pool.queued;
    seen.pool.size = seen.tasks.list.count;
    if (seen.pool.size)
        observe(tasks->arena, &tasks->observed, seen);
}
