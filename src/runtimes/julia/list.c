#include "runtimes/julia/list.h"

#include "runtimes/julia/interpreter.h"

struct lister {
    const struct julia_inventory *inventory;
    const struct julia_scheduler *scheduler;
    struct julia_values *values;
    struct task_walk *walk;
    const struct julia_task *task; /* at hand */
    struct julia_frames frames;
    size_t lost_stacks;
};

static bool passes_through(const struct trace *trace, struct symbol_match function)
{
    VECTOR_EACH (frame, &trace->frames)
        if (symbol_holds(function, trace_frame_address(frame)))
            return true;
    return false;
}

/* Any frame will do, since the innermost may be a signal handler's or a longjmp's. */
static bool runs_on_stack_of(const struct trace *trace, const struct julia_task *task)
{
    VECTOR_EACH (frame, &trace->frames)
        if (task && frame->sp >= task->extent.start && frame->sp < task->extent.end)
            return true;
    return false;
}

/* Whether the thread may have switched tasks between the copy of its record and that of its stack.
 */
static bool has_run_on(const struct task_walk *walk, const struct thread *thread)
{
    return !thread->consistent ||
           (walk->instant->snapshot->copied_ahead && thread->capture != CAPTURE_IN_PLACE);
}

/*
 * A switch makes the next task current before it leaves the last one's stack, so only the stack
 * pointer says whose frames a thread shows. Between two tasks that share a stack, nothing does.
 */
static bool shows_task(const struct lister *lister, const struct thread *thread,
                       const struct trace *trace)
{
    const struct julia_inventory *inventory = lister->inventory;
    const struct julia_task *task = lister->task;
    if (!task->started || !runs_on_stack_of(trace, task))
        return false;
    if (!task->is_current)
        return !task->from_heap && !task->copies_stack &&
               !runs_on_stack_of(trace,
                                 julia_inventory_find(inventory, task->thread->current_task));
    return !task->copies_stack ||
           (!has_run_on(lister->walk, thread) &&
            !julia_get(inventory->build, PTLS_PREVIOUS_TASK, task->thread->record) &&
            !passes_through(trace, inventory->build->switch_routine));
}

static bool join(struct found_task *found, const struct thread *thread, struct trace *trace)
{
    struct lister *lister = found->detail;
    const struct julia_task *task = lister->task;
    if (!shows_task(lister, thread, trace))
        return false;
    // An idle thread waits for work on the stack of whichever task it ran last.
    if (task->state == JULIA_RUNNABLE &&
        !passes_through(trace, lister->inventory->build->scheduler_loop))
        found->task.state = FIBER_RUNNING;
    else if (task->is_current)
        found->task.state = julia_resting_state(lister->scheduler, lister->inventory, task);
    if (found->task.state == FIBER_PARKED)
        found->wait = task->wait;
    else
        found->wait.kind = NULL;
    julia_interpreted_frames(lister->values, task, &lister->walk->reader->memory, &lister->frames);
    found->frames = lister->frames.list.items;
    found->frame_count = lister->frames.list.count;
    return true;
}

static struct thread_ref thread_of(const struct julia_inventory *inventory,
                                   const struct julia_thread *thread)
{
    const struct julia_task *current =
        thread ? julia_inventory_find(inventory, thread->current_task) : NULL;
    return current ? (struct thread_ref){0, thread->thread_pointer, current->extent}
                   : (struct thread_ref){0};
}

static struct saved_stack saved_stack_of(const struct julia_task *task)
{
    return (struct saved_stack){
        .pc = task->registers.pc,
        .sp = task->saved_stack.start,
        .registers = &task->registers,
        .extent = task->copies_stack ? (struct address_range){0} : task->extent,
        .bytes = task->saved_stack,
        .goes_on_in_place = task->is_root,
    };
}

static void describe_new_task(struct lister *lister, struct task *fiber)
{
    const struct julia_task *task = lister->task;
    bool scheduled =
        task->is_current || julia_is_scheduled(lister->scheduler, lister->inventory, task);
    fiber->why = scheduled ? "it is scheduled, but has not started" : "it has not been scheduled";
    fiber->certain &= scheduled;
    fiber->entry = walk_keep(lister->walk, julia_function_name(lister->values, task->code_type));
}

/* All that a task has unless a thread turns out to be on its stack. */
static void describe_off_thread(struct found_task *found)
{
    struct lister *lister = found->detail;
    const struct julia_task *task = lister->task;
    struct task *fiber = &found->task;
    if (task->state == JULIA_STATE_UNKNOWN) {
        fiber->why = "its state is not a known one";
        lister->lost_stacks++;
    } else if (task->state != JULIA_RUNNABLE) {
        fiber->why = task->state == JULIA_DONE ? "it has finished" : "it ended with an exception";
    } else if (!task->started) {
        describe_new_task(lister, fiber);
    } else if (task->is_current) {
        const struct thread *thread = walk_thread(lister->walk, &found->thread);
        if (!thread || !thread_has_registers(thread)) {
            fiber->why = "its thread's registers are not known";
        } else if (has_run_on(lister->walk, thread)) {
            fiber->why = "it ran while the tasks were being read";
            fiber->certain = false;
            lister->walk->is_torn |= lister->walk->instant->snapshot->copied_ahead;
        } else {
            fiber->why = "its thread is in the middle of a task switch";
        }
    } else if (task->saved_stack.size) {
        struct stack_view view = saved_stack_view(&found->stack, &lister->walk->reader->memory);
        julia_interpreted_frames(lister->values, task, &view.memory, &lister->frames);
        found->frames = lister->frames.list.items;
        found->frame_count = lister->frames.list.count;
    } else if (walk_saw_move(lister->walk, found) ||
               (task->was_resumed && !snapshot_stood_still(lister->walk->instant->snapshot))) {
        fiber->why = "it ran while the tasks were being read";
        fiber->certain = false;
    } else {
        fiber->why = "its saved context is damaged or was not copied";
        lister->lost_stacks++;
    }
}

static bool add_task(struct lister *lister, const struct julia_task *task)
{
    const struct julia_inventory *inventory = lister->inventory;
    bool is_running = task->is_current && task->started && task->state == JULIA_RUNNABLE;
    struct found_task found = {
        .task = {.runtime = "julia",
                 .name = task->is_root ? "root task" : NULL,
                 .state = is_running ? FIBER_RUNNING
                                     : julia_resting_state(lister->scheduler, inventory, task),
                 .certain = !(task->from_heap && inventory->gc_in_progress),
                 .has_sticky = true,
                 .sticky = julia_get(inventory->build, TASK_STICKY, task->record) != 0},
        .key = task->address,
        .id_style = ID_ADDRESS,
        .thread = thread_of(inventory, task->thread),
        .join = join,
        .describe = describe_off_thread,
        .detail = lister,
        .holders = &(struct task_link){task->holder, .is_read = true},
        .holder_count = task->holder != 0,
        .fingerprint = julia_get(inventory->build, TASK_QUEUE, task->record) + task->was_resumed,
    };
    if (found.task.state == FIBER_PARKED)
        found.wait = task->wait;
    if (task->saved_stack.size && !task->is_current)
        found.stack = saved_stack_of(task);
    lister->task = task;

    return walk_add(lister->walk, &found);
}

/* The heap also has tasks that have ended or been collected, and ones that are half made. */
static bool is_worth_listing(const struct julia_build *build, const struct julia_task *task)
{
    return !task->from_heap || (task->state == JULIA_RUNNABLE &&
                                (!task->started || (task->copies_stack &&
                                                    julia_get(build, TASK_STKBUF, task->record))));
}

static void warn_of_gaps(const struct lister *lister)
{
    struct warnings *warnings = lister->walk->warnings;
    const struct julia_inventory *inventory = lister->inventory;
    if (inventory->lists_cut)
        walk_warn_of_loss(lister->walk, "julia_tasks_missing",
                          "some of Julia's threads or lists of tasks could not be read");
    if (!layout_has_feature(&inventory->build->layout, JULIA_HEAP))
        warnings_add(warnings, WARNING_INCOMPLETE, "julia_tasks_missing",
                     "this release of Julia keeps no list of its heap's pages, so tasks that have "
                     "not started or whose stacks are copied are missing");
    else if (inventory->heap_cut)
        warnings_add(warnings, WARNING_INCOMPLETE, "julia_tasks_missing",
                     "Julia's heap was not searched to its end, so tasks that have not started or "
                     "whose stacks are copied may be missing; a longer --max-pause may help");
    if (inventory->gc_in_progress)
        warnings_add(warnings, WARNING_NOTE, "julia_collecting",
                     "Julia was collecting garbage: of the tasks that have not started or whose "
                     "stacks are copied, some may be dead and some missing");
    if (lister->lost_stacks)
        walk_warn_of_loss(lister->walk, "julia_stacks_missing",
                          "the saved stacks of %zu Julia tasks were not read", lister->lost_stacks);
}

void julia_add_tasks(const struct julia_inventory *inventory,
                     const struct julia_scheduler *scheduler, struct julia_values *values,
                     struct task_walk *walk)
{
    struct lister lister = {inventory, scheduler, values, walk};
    VECTOR_EACH (task, &inventory->tasks)
        if (is_worth_listing(inventory->build, task) && !add_task(&lister, task))
            break;
    warn_of_gaps(&lister);
    vector_free(&lister.frames.list);
}
