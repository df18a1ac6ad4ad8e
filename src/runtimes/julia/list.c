#include "runtimes/julia/list.h"

#include "base/clock.h"
#include "runtimes/julia/context.h"
#include "runtimes/julia/interpreter.h"

#include <inttypes.h>

#define NO_THREAD (-1)

struct lister {
    const struct julia_census *census;
    const struct julia_scheduler *scheduler;
    struct runtime_context *context;
    struct tasks *tasks;
    struct julia_values values;
    int *os_threads;           /* for each of the census's threads: the snapshot's, or NO_THREAD */
    struct hash_map on_thread; /* from a task's address to the snapshot's thread that is on it */
    bool world_stood_still;
    size_t lost_stacks;
    struct trace trace;
};

static bool extent_holds(const struct julia_task *task, uint64_t address)
{
    return task && address >= task->extent.start && address < task->extent.end;
}

static bool passes_through(const struct trace *trace, struct symbol_match function)
{
    VECTOR_EACH (frame, &trace->frames)
        if (symbol_holds(function, trace_frame_address(frame)))
            return true;
    return false;
}

static int find_os_thread(const struct lister *lister, const struct julia_thread *wanted)
{
    const struct snapshot *snapshot = lister->context->snapshot;
    const struct julia_task *current = julia_census_find(lister->census, wanted->current_task);
    for (size_t i = 0; current && i < snapshot->threads.count; i++) {
        const struct thread *thread = &snapshot->threads.items[i];
        if (thread->kernel_worker)
            continue;
        if (thread->thread_pointer
                ? thread->thread_pointer == wanted->thread_pointer
                : thread_has_registers(thread) &&
                      extent_holds(current, thread->registers.value[snapshot->arch->sp]))
            return (int)i;
    }
    return NO_THREAD;
}

/* The outermost frames decide, since the innermost may be a signal handler's or a longjmp's. */
static bool runs_on_stack_of(const struct trace *trace, const struct julia_task *task)
{
    for (size_t i = trace->frames.count; i-- > 0;)
        if (extent_holds(task, trace->frames.items[i].sp))
            return true;
    return false;
}

/*
 * A switch makes the next task current before it leaves the last one's stack, so only the stack
 * pointer says whose frames a thread shows. Between two tasks that share a stack, nothing does.
 */
static const struct julia_task *task_on_thread(const struct lister *lister,
                                               const struct julia_thread *thread,
                                               const struct trace *trace)
{
    const struct julia_census *census = lister->census;
    const struct julia_task *current = julia_census_find(census, thread->current_task);
    if (runs_on_stack_of(trace, current)) {
        bool switching = julia_get(census->runtime, PTLS_PREVIOUS_TASK, thread->record) ||
                         passes_through(trace, census->runtime->switch_routine);
        return current->copies_stack && switching ? NULL : current;
    }
    VECTOR_EACH (task, &census->tasks)
        if (!task->from_heap && !task->copies_stack && task->started && task->thread == thread &&
            runs_on_stack_of(trace, task))
            return task;
    return NULL;
}

static void match_threads(struct lister *lister)
{
    const struct julia_census *census = lister->census;
    for (size_t i = 0; i < census->threads.count; i++) {
        int index = lister->os_threads[i] = find_os_thread(lister, &census->threads.items[i]);
        if (index == NO_THREAD)
            continue;
        const struct julia_task *task = task_on_thread(lister, &census->threads.items[i],
                                                       &lister->tasks->threads.items[index].trace);
        // A thread that has run on may have shown the frames of another task that shares the stack.
        if (task &&
            (!task->copies_stack || lister->context->snapshot->threads.items[index].consistent))
            hash_map_put(&lister->on_thread, task->address, index);
    }
}

/* NULL for NULL, and for a thread that was not found. */
static const struct thread *os_thread(const struct lister *lister,
                                      const struct julia_thread *thread)
{
    int index = thread ? lister->os_threads[thread - lister->census->threads.items] : NO_THREAD;
    return index == NO_THREAD ? NULL : &lister->context->snapshot->threads.items[index];
}

/* The heap also has tasks that have ended or been collected, and ones that are half made. */
static bool is_worth_listing(const struct julia_task *task)
{
    return !task->from_heap ||
           (task->state == JULIA_RUNNABLE && (!task->started || task->copies_stack));
}

static enum fiber_state resting_state(const struct lister *lister, const struct julia_task *task)
{
    if (task->state == JULIA_STATE_UNKNOWN)
        return FIBER_STATE_UNKNOWN;
    if (task->state != JULIA_RUNNABLE)
        return task->state == JULIA_DONE ? FIBER_DONE : FIBER_FAILED;
    if (!task->started)
        return FIBER_NEW;
    return julia_is_scheduled(lister->scheduler, lister->census, task) ? FIBER_RUNNABLE
                                                                       : FIBER_PARKED;
}

static const char *task_id(const struct lister *lister, uint64_t address)
{
    return address ? arena_printf(&lister->tasks->arena, "0x%" PRIx64, address) : NULL;
}

static void describe_wait(const struct lister *lister, const struct julia_task *task,
                          struct fiber *fiber)
{
    if (fiber->state != FIBER_PARKED)
        return;
    const struct julia_runtime *runtime = lister->census->runtime;
    uint64_t queue = julia_get(runtime, TASK_QUEUE, task->record);
    if (task->wait.kind)
        fiber->wait = (struct fiber_wait){
            .kind = task->wait.kind,
            .address = task->wait.address == task->wait.holder ? 0 : task->wait.address,
            .holder_fiber = lister->world_stood_still ? task_id(lister, task->wait.holder) : NULL,
            .timed = task->wait.timed,
        };
    else if (queue != runtime->nothing && lister->scheduler->sticky_queues.count)
        fiber->wait = (struct fiber_wait){.kind = "condition", .address = queue};
}

static void add_on_thread(struct lister *lister, const struct julia_task *task, size_t index,
                          struct fiber fiber)
{
    struct snapshot *snapshot = lister->context->snapshot;
    struct trace *trace = &lister->tasks->threads.items[index].trace;
    // An idle thread waits for work on the stack of whichever task it ran last.
    if (task->state == JULIA_RUNNABLE &&
        !passes_through(trace, lister->census->runtime->scheduler_loop))
        fiber.state = FIBER_RUNNING;
    describe_wait(lister, task, &fiber);
    julia_add_interpreted_frames(&lister->values, task, &snapshot->bytes.memory,
                                 &lister->tasks->stacks, trace);
    tasks_add_on_thread(lister->tasks, index, snapshot->threads.items[index].tid, fiber);
}

static void unwind_saved_stack(struct lister *lister, const struct julia_task *task,
                               struct fiber *fiber)
{
    struct julia_stack_view view = julia_stack_view(task, &lister->context->snapshot->bytes.memory);
    struct unwind_request request = {
        .start = {.registers = task->registers, .via = VIA_RUNTIME},
        .stack = &view.memory,
        .window = task->saved_stack,
    };
    unwind(lister->context->unwinder, &request, &lister->trace);
    julia_add_interpreted_frames(&lister->values, task, &view.memory, &lister->tasks->stacks,
                                 &lister->trace);
    fiber->sp = task->saved_stack.start;
    fiber->base = task->copies_stack ? 0 : lister->trace.base;
    fiber->stack = stack_table_add(&lister->tasks->stacks, &lister->trace);
    fiber->certain &= lister->world_stood_still;
}

static void describe_new_task(struct lister *lister, const struct julia_task *task,
                              struct fiber *fiber)
{
    bool scheduled =
        task->is_current || julia_is_scheduled(lister->scheduler, lister->census, task);
    fiber->why = scheduled ? "it is scheduled, but has not started" : "it has not been scheduled";
    fiber->certain &= scheduled;
    fiber->entry =
        arena_strdup(&lister->tasks->arena, julia_function_name(&lister->values, task->code_type));
}

static void add_off_thread(struct lister *lister, const struct julia_task *task, struct fiber fiber)
{
    if (task->state == JULIA_STATE_UNKNOWN) {
        fiber.why = "its state is not a known one";
        lister->lost_stacks++;
    } else if (task->state != JULIA_RUNNABLE) {
        fiber.why = task->state == JULIA_DONE ? "it has finished" : "it ended with an exception";
    } else if (!task->started) {
        describe_new_task(lister, task, &fiber);
    } else if (task->is_current) {
        fiber.state = FIBER_RUNNING;
        const struct thread *thread = os_thread(lister, task->thread);
        fiber.why = thread && thread_has_registers(thread)
                        ? "its thread is in the middle of a task switch"
                        : "its thread's registers are not known";
    } else if (task->saved_stack.size && deadline_passed(lister->context->deadline)) {
        fiber.why = "time ran out before its stack was walked";
        lister->lost_stacks++;
    } else if (task->saved_stack.size) {
        unwind_saved_stack(lister, task, &fiber);
    } else if (task->from_heap && !julia_get(lister->census->runtime, TASK_STKBUF, task->record)) {
        return; /* collected */
    } else if (!lister->world_stood_still && lister->context->snapshot->runtimes_copied) {
        fiber.why = "it ran while the tasks were being read";
        fiber.certain = false;
    } else {
        fiber.why = "its saved context is damaged or was not copied";
        lister->lost_stacks++;
    }
    describe_wait(lister, task, &fiber);
    vector_push(&lister->tasks->fibers, fiber);
}

static void add_task(struct lister *lister, const struct julia_task *task)
{
    const struct thread *thread = os_thread(lister, task->thread);
    struct fiber fiber = {
        .id = task_id(lister, task->address),
        .runtime = "julia",
        .name = task->is_root ? "root task" : NULL,
        .state = resting_state(lister, task),
        .tid = thread ? thread->tid : 0,
        .stack = NO_STACK,
        .certain = !(task->from_heap && lister->census->gc_in_progress),
        .has_sticky = true,
        .sticky = julia_get(lister->census->runtime, TASK_STICKY, task->record) != 0,
    };
    const uint64_t *index = hash_map_find(&lister->on_thread, task->address);
    if (index)
        add_on_thread(lister, task, *index, fiber);
    else
        add_off_thread(lister, task, fiber);
}

static void warn_of_gaps(const struct lister *lister)
{
    struct warnings *warnings = lister->context->warnings;
    const struct julia_census *census = lister->census;
    if (census->lists_cut)
        warnings_add(warnings, WARNING_INCOMPLETE, "julia_tasks_missing",
                     "some of Julia's threads or lists of tasks could not be read");
    if (census->heap_cut)
        warnings_add(warnings, WARNING_INCOMPLETE, "julia_tasks_missing",
                     "Julia's heap was not searched to its end, so tasks that have not started or "
                     "whose stacks are copied may be missing; a longer --max-pause may help");
    if (census->gc_in_progress)
        warnings_add(warnings, WARNING_NOTE, "julia_collecting",
                     "Julia was collecting garbage: of the tasks that have not started or whose "
                     "stacks are copied, some may be dead and some missing");
    if (lister->lost_stacks)
        warnings_add(warnings, WARNING_INCOMPLETE, "julia_stacks_missing",
                     "the saved stacks of %zu Julia tasks were not read", lister->lost_stacks);
}

void julia_list_tasks(const struct julia_census *census, const struct julia_scheduler *scheduler,
                      struct runtime_context *context, struct tasks *tasks)
{
    AUTO_FREE int *os_threads = xcalloc(census->threads.count + 1, sizeof(*os_threads));
    struct lister lister = {census,
                            scheduler,
                            context,
                            tasks,
                            .os_threads = os_threads,
                            .world_stood_still = snapshot_stood_still(context->snapshot)};
    julia_values_init(&lister.values, census->runtime, &context->target->memory);
    match_threads(&lister);
    VECTOR_EACH (task, &census->tasks)
        if (is_worth_listing(task))
            add_task(&lister, task);
    warn_of_gaps(&lister);

    julia_values_free(&lister.values);
    hash_map_free(&lister.on_thread);
    vector_free(&lister.trace.frames);
}
