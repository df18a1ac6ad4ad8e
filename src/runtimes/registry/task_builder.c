#include "runtimes/registry/task_builder.h"

#include <inttypes.h>

#define NO_THREAD (-1)
#define AMBIGUOUS UINT64_MAX
/* How much a runtime keeps for itself at the top of a stack, above the first frame. */
#define CONTROL_BLOCK_ROOM 2048
/* A frame that starts this close to the top leaves no room for a caller worth showing. */
#define TRAMPOLINE_ROOM 64

struct thread_place {
    uint64_t sp;
    size_t thread;
};

struct pending_holder {
    size_t waiter;
    uint64_t holder_key;
};

struct task_builder {
    struct runtime_context *context;
    struct tasks *tasks;
    VECTOR(struct thread_place) places; /* by sp */
    struct hash_map thread_by_inner_tid;
    struct hash_map fiber_by_key;
    struct hash_map taken_ids;
    VECTOR(struct pending_holder) holders;
    VECTOR(struct walked_task) own_stacks;
    struct trace trace;
};

/* A thread is on the stack that it runs on, and on any that a signal handler took it from. */
static void add_places(struct task_builder *builder, size_t thread)
{
    bool entered = true;
    VECTOR_EACH (frame, &builder->tasks->threads.items[thread].trace.frames) {
        if (entered)
            vector_push(&builder->places, (struct thread_place){frame->sp, thread});
        entered = frame->signal_frame;
    }
}

struct task_builder *task_builder_new(struct runtime_context *context, struct tasks *tasks)
{
    struct task_builder *builder = xcalloc(1, sizeof(*builder));
    builder->context = context;
    builder->tasks = tasks;
    for (size_t i = 0; i < tasks->threads.count; i++) {
        pid_t inner_tid = context->snapshot->threads.items[i].inner_tid;
        hash_map_put(&builder->thread_by_inner_tid, inner_tid, i);
        add_places(builder, i);
    }
    vector_sort(&builder->places, compare_leading_u64);
    VECTOR_EACH (fiber, &tasks->fibers)
        hash_map_put(&builder->taken_ids, hash_string(0, fiber->id), 0);
    return builder;
}

static ssize_t thread_with_id(const struct task_builder *builder, pid_t inner_tid)
{
    const uint64_t *index = hash_map_find(&builder->thread_by_inner_tid, inner_tid);
    return inner_tid && index ? (ssize_t)*index : NO_THREAD;
}

static ssize_t thread_on_stack(const struct task_builder *builder, const struct walked_task *walked)
{
    if (!walked->stack_start)
        return NO_THREAD;
    /* Stacks may adjoin, so an sp at either end belongs to neither. */
    size_t after = vector_upper_bound(&builder->places, walked->task.stack_end - 1);
    if (!after || builder->places.items[after - 1].sp <= walked->stack_start)
        return NO_THREAD;
    return (ssize_t)builder->places.items[after - 1].thread;
}

/* Whether a switch routine, rather than a call, left this frame's return address. */
static bool is_planted(struct unwinder *unwinder, const struct trace_frame *frame)
{
    return !frame->exact_pc && !frame->signal_frame &&
           unwinder_call_before(unwinder, frame->pc).kind == CALL_NONE;
}

/* A fiber's first frame has no unwind rule that says so, but the stack's bounds are known. */
static void end_at_stack_top(struct unwinder *unwinder, struct trace *trace, uint64_t top)
{
    for (size_t i = 1; i < trace->frames.count; i++) {
        const struct trace_frame *frame = &trace->frames.items[i];
        if (top - frame->sp > CONTROL_BLOCK_ROOM)
            continue;
        bool planted = is_planted(unwinder, frame);
        if (planted || top - frame->sp <= TRAMPOLINE_ROOM) {
            bool has_caller = i + 1 < trace->frames.count && frame[1].sp <= top && frame[1].by_rule;
            if (!planted && has_caller)
                continue;
            trace->base = frame->sp;
            trace->frames.count = i + !planted;
            trace->end = END_OUTERMOST;
            return;
        }
    }
}

static void unwind_context(struct task_builder *builder, const struct walked_task *walked)
{
    struct snapshot *snapshot = builder->context->snapshot;
    struct unwind_request request = {
        .start = {.registers.pc = walked->task.pc, .exact_pc = walked->exact_pc},
        .stack = &snapshot->bytes.memory,
    };
    request.start.via = VIA_RUNTIME;
    register_set(&request.start.registers, snapshot->arch->sp, walked->task.sp);
    if (walked->task.fp)
        register_set(&request.start.registers, snapshot->arch->fp, walked->task.fp);
    unwind(builder->context->unwinder, &request, &builder->trace);
}

static void add_logical_frames(struct task_builder *builder, const struct stackdump_task *task)
{
    for (size_t i = 0; i < task->frame_count; i++) {
        const struct stackdump_frame *frame = &task->frames[i];
        struct code_name name = {frame->function, frame->file, frame->line};
        vector_push(&builder->trace.frames,
                    stack_table_logical_frame(&builder->tasks->stacks, name));
    }
    if (task->flags & STACKDUMP_TASK_FRAMES_MISSING)
        builder->trace.end = END_UNREADABLE;
}

static const char *why_no_stack(const struct fiber *fiber)
{
    switch (fiber->state) {
    case FIBER_NEW:
        return "it has not started";
    case FIBER_DONE:
    case FIBER_FAILED:
        return "it has ended";
    case FIBER_RUNNING:
        return "it is running, but no thread was seen on its stack";
    default:
        return "its runtime gives no saved context";
    }
}

static void set_stack(struct task_builder *builder, const struct walked_task *walked,
                      struct fiber *fiber)
{
    struct trace *trace = &builder->trace;
    trace->frames.count = 0;
    trace->end = END_OUTERMOST;
    if (walked_task_has_context(walked)) {
        unwind_context(builder, walked);
        end_at_stack_top(builder->context->unwinder, trace, walked->task.stack_end);
        fiber->sp = walked->task.sp;
        fiber->base = trace->end == END_OUTERMOST ? trace->base : 0;
    } else if (walked->task.sp) {
        fiber->why = "its saved stack pointer lies outside its stack";
        warnings_add(builder->context->warnings, WARNING_INCOMPLETE, "fiber_context_corrupt",
                     "fiber %s of %s: %s", fiber->id, fiber->runtime, fiber->why);
        return;
    }
    add_logical_frames(builder, &walked->task);
    if (trace->frames.count)
        fiber->stack = stack_table_add(&builder->tasks->stacks, trace);
    else
        fiber->why = why_no_stack(fiber);
}

static enum fiber_state to_fiber_state(uint32_t state)
{
    static const enum fiber_state states[] = {
        [0] = FIBER_STATE_UNKNOWN,
        [STACKDUMP_TASK_NEW] = FIBER_NEW,
        [STACKDUMP_TASK_RUNNING] = FIBER_RUNNING,
        [STACKDUMP_TASK_RUNNABLE] = FIBER_RUNNABLE,
        [STACKDUMP_TASK_PARKED] = FIBER_PARKED,
        [STACKDUMP_TASK_DONE] = FIBER_DONE,
        [STACKDUMP_TASK_FAILED] = FIBER_FAILED,
    };
    return state < ARRAY_SIZE(states) ? states[state] : FIBER_STATE_UNKNOWN;
}

static uint64_t task_key(const char *runtime, uint64_t id)
{
    return hash_mix(hash_string(0, runtime), id);
}

/* Two runtimes in one process may count from 1 alike. A holder is sought in the waiter's own. */
static const char *claim_id(struct task_builder *builder, const struct walked_task *walked)
{
    struct tasks *tasks = builder->tasks;
    uint64_t key = task_key(walked->runtime, walked->task.id);
    bool repeated = hash_map_find(&builder->fiber_by_key, key);
    hash_map_put(&builder->fiber_by_key, key, repeated ? AMBIGUOUS : tasks->fibers.count);

    const char *id = arena_printf(&tasks->arena, "%" PRIu64, walked->task.id);
    if (hash_map_find(&builder->taken_ids, hash_string(0, id)))
        id = arena_printf(&tasks->arena, "%s.%zu", id, tasks->fibers.count);
    hash_map_put(&builder->taken_ids, hash_string(0, id), 0);
    return id;
}

static void set_wait(struct task_builder *builder, const struct walked_task *walked,
                     struct fiber *fiber)
{
    const struct stackdump_task *task = &walked->task;
    if (fiber->state != FIBER_PARKED || !task->wait_kind)
        return;
    fiber->wait = (struct fiber_wait){
        .kind = arena_strdup(&builder->tasks->arena, task->wait_kind),
        .object = arena_strdup(&builder->tasks->arena, task->wait_name),
        .address = task->wait_address,
        .timed = task->flags & STACKDUMP_TASK_WAIT_TIMED,
    };
    if (task->wait_holder) {
        uint64_t key = task_key(walked->runtime, task->wait_holder);
        vector_push(&builder->holders, (struct pending_holder){builder->tasks->fibers.count, key});
    } else if (task->wait_holder_thread > 0 && task->wait_holder_thread <= INT32_MAX) {
        fiber->wait.holder_inner_tid = (pid_t)task->wait_holder_thread;
    }
}

/* The thread whose stack is the task's. A task with frames of its own keeps those instead. */
static ssize_t thread_sharing_stack(const struct task_builder *builder,
                                    const struct walked_task *walked)
{
    ssize_t thread = thread_on_stack(builder, walked);
    const struct stackdump_task *task = &walked->task;
    if (thread == NO_THREAD && task->state == STACKDUMP_TASK_RUNNING && !task->frame_count)
        thread = thread_with_id(builder, task->thread);
    if (thread != NO_THREAD && builder->tasks->threads.items[thread].fiber != NO_FIBER)
        return NO_THREAD;
    return thread;
}

void task_builder_add(struct task_builder *builder, const struct walked_task *walked)
{
    if (walked->own_stack) {
        vector_push(&builder->own_stacks, *walked);
        return;
    }
    struct tasks *tasks = builder->tasks;
    const struct thread *threads = builder->context->snapshot->threads.items;
    struct fiber fiber = {
        .id = claim_id(builder, walked),
        .runtime = arena_strdup(&tasks->arena, walked->runtime),
        .name = arena_strdup(&tasks->arena, walked->task.name),
        .state = to_fiber_state(walked->task.state),
        .stack = NO_STACK,
        .certain = !(walked->task.flags & STACKDUMP_TASK_UNCERTAIN),
    };

    /* In the middle of a switch the registers know better than the record. */
    ssize_t thread = thread_sharing_stack(builder, walked);
    if (thread != NO_THREAD) {
        fiber.state = FIBER_RUNNING;
        if (walked->task.stack_end)
            end_at_stack_top(builder->context->unwinder, &tasks->threads.items[thread].trace,
                             walked->task.stack_end);
        tasks_add_on_thread(tasks, thread, threads[thread].tid, fiber);
        return;
    }
    thread = thread_with_id(builder, walked->task.thread);
    fiber.tid = thread == NO_THREAD ? 0 : threads[thread].tid;
    set_stack(builder, walked, &fiber);
    set_wait(builder, walked, &fiber);
    vector_push(&tasks->fibers, fiber);
}

static void add_own_stack(struct task_builder *builder, const struct walked_task *walked)
{
    ssize_t index = thread_with_id(builder, walked->task.thread);
    if (index == NO_THREAD || !walked->task.sp)
        return;
    struct thread_task *thread = &builder->tasks->threads.items[index];
    if (thread->fiber == NO_FIBER)
        return;
    unwind_context(builder, walked);
    thread->own_stack = stack_table_add(&builder->tasks->stacks, &builder->trace);
}

void task_builder_finish(struct task_builder *builder)
{
    VECTOR_EACH (walked, &builder->own_stacks)
        add_own_stack(builder, walked);
    struct fiber *fibers = builder->tasks->fibers.items;
    VECTOR_EACH (pending, &builder->holders) {
        const uint64_t *holder = hash_map_find(&builder->fiber_by_key, pending->holder_key);
        if (holder && *holder != AMBIGUOUS)
            fibers[pending->waiter].wait.holder_fiber = fibers[*holder].id;
    }
    vector_free(&builder->places);
    vector_free(&builder->holders);
    vector_free(&builder->own_stacks);
    vector_free(&builder->trace.frames);
    hash_map_free(&builder->thread_by_inner_tid);
    hash_map_free(&builder->fiber_by_key);
    hash_map_free(&builder->taken_ids);
    free(builder);
}
