#include "report/build.h"

#include "base/file.h"
#include "report/describe.h"
#include "report/fold.h"
#include "report/frame_names.h"
#include "symbolize/symbolize.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

struct builder {
    const struct report_input *input;
    struct report_process *process;
    struct arena *arena;
    struct arena scratch;
    struct report_stack named;    /* the frames of each distinct address, inlined ones first */
    struct hash_map by_address;   /* where in `named` an address starts */
    struct hash_map by_logical;   /* the same for the frames that runtimes named */
    struct hash_map module_index; /* from a struct module's address */
    struct hash_map stack_index;  /* from an index in the stack table */
    struct hash_map outer_tid;    /* from the process's own ID for a thread */
    struct report_stack unfolded; /* reused, so that a deep recursion costs its memory once */
    VECTOR(const struct module *) modules_used;
};

static int add_module(struct builder *builder, const struct module *module)
{
    const uint64_t *known = hash_map_find(&builder->module_index, (uintptr_t)module);
    if (known)
        return (int)*known;
    size_t index = builder->process->modules.count;
    struct report_module entry = {
        .path = arena_strdup(builder->arena, module->path),
        .build_id = arena_strdup(builder->arena, module->build_id),
        .base = module->start,
        .deleted = module->deleted,
    };
    vector_push(&builder->process->modules, entry);
    vector_push(&builder->modules_used, module);
    hash_map_put(&builder->module_index, (uintptr_t)module, index);
    return (int)index;
}

static void name_frame(struct builder *builder, const struct trace_frame *frame)
{
    const struct report_input *input = builder->input;
    struct code_names names = {.arena = &builder->scratch};
    struct report_frame place = {.module = NO_MODULE};
    if (frame->logical) {
        vector_push(&names.chain, input->tasks->stacks.logical_names.items[frame->logical - 1]);
    } else {
        uint64_t address = trace_frame_address(frame);
        symbolize(input->sources, input->modules, &input->snapshot->maps, address, &names);
        const struct module *module = module_set_find(input->modules, address);
        if (module)
            place.module = add_module(builder, module);
    }
    stack_add_named(&builder->named, place, &names, builder->arena);
    vector_free(&names.chain);
}

static void add_frames(struct builder *builder, const struct trace_frame *walked)
{
    struct hash_map *cache = walked->logical ? &builder->by_logical : &builder->by_address;
    uint64_t key = walked->logical ? walked->logical : trace_frame_address(walked);
    const uint64_t *known = hash_map_find(cache, key);
    size_t at = known ? *known : builder->named.frames.count;
    if (!known) {
        name_frame(builder, walked);
        hash_map_put(cache, key, at);
    }
    assert(builder->named.frames.items);
    do {
        struct report_frame frame = builder->named.frames.items[at];
        frame.pc = walked->pc;
        if (frame.module != NO_MODULE)
            frame.offset = walked->pc - builder->modules_used.items[frame.module]->bias;
        frame.via = walked->via;
        frame.exact_pc = walked->exact_pc;
        frame.signal_frame = walked->signal_frame && !frame.inlined;
        vector_push(&builder->unfolded.frames, frame);
    } while (builder->named.frames.items[at++].inlined);
}

/* The report's index for a stack of the stack table. */
static int add_stack(struct builder *builder, int stored_index)
{
    if (stored_index == NO_STACK)
        return NO_STACK;
    const uint64_t *known = hash_map_find(&builder->stack_index, stored_index);
    if (known)
        return (int)*known;

    const struct stored_stack *stored = &builder->input->tasks->stacks.stacks.items[stored_index];
    builder->unfolded.frames.count = 0;
    for (size_t i = 0; i < stored->frame_count; i++)
        add_frames(builder, &stored->frames[i]);
    stack_fold(&builder->unfolded);

    struct report_stack stack = {.end = stored->end};
    vector_reserve(&stack.frames, builder->unfolded.frames.count);
    VECTOR_EACH (frame, &builder->unfolded.frames)
        vector_push(&stack.frames, *frame);
    size_t index = builder->process->stacks.count;
    vector_push(&builder->process->stacks, stack);
    hash_map_put(&builder->stack_index, stored_index, index);
    return (int)index;
}

static bool should_have_stack(const struct thread *thread)
{
    return thread->state != THREAD_ZOMBIE && !thread->kernel_worker &&
           thread->capture != CAPTURE_NO_STACK;
}

static const char *why_no_stack(const struct thread *thread)
{
    if (thread->kernel_worker)
        return "it is a worker that lives in the kernel";
    if (!should_have_stack(thread) || thread->capture == CAPTURE_ENDED)
        return "it has exited";
    if (thread->capture == CAPTURE_RUNNING)
        return thread->tracer ? "it was running, and another debugger kept us from stopping it"
                              : "it was running and could not be sampled; --stop all stops it, "
                                "which the process may notice";
    if (thread->capture == CAPTURE_NOT_REACHED)
        return "time ran out before its registers were read";
    return "time ran out before its stack was walked";
}

static struct report_wait *syscall_wait(struct builder *builder, const struct thread *thread)
{
    bool asleep = thread->state == THREAD_SLEEPING || thread->state == THREAD_UNINTERRUPTIBLE;
    if (!asleep || !thread_has_registers(thread) || thread->syscall.number < 0)
        return NULL;
    int number = thread->syscall.number;
    struct report_wait *wait = arena_alloc(builder->arena, sizeof(*wait));
    wait->kind = "syscall";
    wait->syscall = arch_syscall_name(builder->input->snapshot->arch, number);
    if (!wait->syscall)
        wait->syscall = arena_printf(builder->arena, "syscall_%d", number);
    wait->description = arena_printf(builder->arena, "in %s", wait->syscall);
    return wait;
}

static enum thread_read read_of(const struct thread *thread)
{
    return thread->capture == CAPTURE_IN_PLACE  ? READ_IN_PLACE
           : thread->capture == CAPTURE_SAMPLED ? READ_SAMPLED
           : thread->capture == CAPTURE_STOPPED ? READ_STOPPED
                                                : READ_UNKNOWN;
}

static void add_thread(struct builder *builder, const struct thread *thread,
                       const struct thread_task *task)
{
    struct report_thread entry = {
        .tid = thread->tid,
        .inner_tid = builder->input->target->in_pid_namespace ? thread->inner_tid : 0,
        .name = thread->name[0] ? arena_strdup(builder->arena, thread->name) : NULL,
        .state = thread->state,
        .read = read_of(thread),
        .ptraced = thread->capture == CAPTURE_STOPPED,
        .consistent = thread->consistent,
        .stack = NO_STACK,
        .fiber = task->fiber,
        .has_asleep = thread->has_asleep,
        .asleep = thread->asleep,
        .before = thread->before,
        .after = thread->after,
        .wait = syscall_wait(builder, thread),
        .kernel_stack = arena_strdup(builder->arena, thread->kernel_stack),
    };
    struct stack_table *table = &builder->input->tasks->stacks;
    struct trace trace = task->trace;
    // Only now, since a runtime may have cut the stack off at its true base, before the guess.
    VECTOR_EACH (frame, &trace.frames)
        if (frame->guessed && trace.end == END_OUTERMOST)
            trace.end = END_UNCERTAIN;
    if (trace.frames.count)
        entry.stack = add_stack(builder, stack_table_add(table, &trace));
    else
        entry.why = why_no_stack(thread);
    entry.own_stack = add_stack(builder, task->own_stack);
    vector_push(&builder->process->threads, entry);
    hash_map_put(&builder->outer_tid, thread->inner_tid, thread->tid);
    if (thread->tracer)
        builder->process->tracer_pid = thread->tracer;
}

static void add_fiber_holder(struct builder *builder, const struct fiber_wait *said,
                             struct report_wait *wait)
{
    struct holder holder = {.pid = builder->process->pid};
    if (said->holder_fiber) {
        holder.fiber = arena_strdup(builder->arena, said->holder_fiber);
    } else {
        const uint64_t *tid = hash_map_find(&builder->outer_tid, said->holder_inner_tid);
        if (!said->holder_inner_tid || !tid)
            return;
        holder.tid = (pid_t)*tid;
    }
    wait->holders = arena_copy(builder->arena, &holder, sizeof(holder));
    wait->holder_count = 1;
    wait->certain = true;
}

static struct report_wait *published_wait(struct builder *builder, const struct fiber_wait *said)
{
    if (!said->kind)
        return NULL;
    struct arena *arena = builder->arena;
    struct report_wait *wait = arena_alloc(arena, sizeof(*wait));
    wait->kind = arena_strdup(arena, said->kind);
    wait->object = arena_strdup(arena, said->object);
    wait->address = said->address;
    wait->timed = said->timed;
    if (said->object)
        wait->description = arena_printf(arena, "waiting for %s %s", said->kind, said->object);
    else if (said->address)
        wait->description =
            arena_printf(arena, "waiting for %s 0x%" PRIx64, said->kind, said->address);
    else
        wait->description = arena_printf(arena, "waiting on %s", said->kind);
    add_fiber_holder(builder, said, wait);
    return wait;
}

static void add_fiber(struct builder *builder, const struct fiber *fiber)
{
    struct arena *arena = builder->arena;
    struct report_fiber entry = {
        .id = arena_strdup(arena, fiber->id),
        .runtime = arena_strdup(arena, fiber->runtime),
        .name = arena_strdup(arena, fiber->name),
        .state = fiber->state,
        .tid = fiber->tid,
        .sp = fiber->sp,
        .stack = add_stack(builder, fiber->stack),
        .certain = fiber->certain,
        .has_sticky = fiber->has_sticky,
        .sticky = fiber->sticky,
        .entry = arena_strdup(arena, fiber->entry),
        .created_by = {arena_strdup(arena, fiber->created_by.function),
                       arena_strdup(arena, fiber->created_by.file), fiber->created_by.line},
        .wait = published_wait(builder, &fiber->wait),
    };
    if (entry.stack == NO_STACK)
        entry.why = fiber->why ? arena_strdup(arena, fiber->why) : "its runtime gave none";
    vector_push(&builder->process->fibers, entry);
}

static void share_stacks_with_fibers(struct report_process *process)
{
    VECTOR_EACH (thread, &process->threads) {
        if (thread->fiber == NO_FIBER)
            continue;
        struct report_fiber *fiber = &process->fibers.items[thread->fiber];
        if (fiber->stack == NO_STACK) {
            fiber->stack = thread->stack;
            fiber->why = thread->why;
        }
    }
}

static void warn_of_missing_stacks(const struct builder *builder)
{
    size_t missing = 0;
    const struct report_thread *first = NULL;
    for (size_t i = 0; i < builder->process->threads.count; i++) {
        const struct report_thread *thread = &builder->process->threads.items[i];
        if (thread->stack != NO_STACK ||
            !should_have_stack(&builder->input->snapshot->threads.items[i]))
            continue;
        first = first ? first : thread;
        missing++;
    }
    struct warnings *warnings = &builder->process->warnings;
    if (missing == 1)
        warnings_add(warnings, WARNING_INCOMPLETE, "no_registers", "thread %d has no stack: %s",
                     first->tid, first->why);
    else if (missing)
        warnings_add(warnings, WARNING_INCOMPLETE, "no_registers",
                     "%zu threads have no stack. The first is %d: %s", missing, first->tid,
                     first->why);
}

static void warn_of_incomplete_stacks(struct report_process *process)
{
    size_t count[END_UNKNOWN + 1] = {0};
    VECTOR_EACH (stack, &process->stacks)
        count[stack->end]++;
    for (enum stack_end end = END_OUTERMOST + 1; end <= END_UNKNOWN; end++)
        if (count[end])
            warnings_add(&process->warnings, WARNING_INCOMPLETE, "stack_incomplete", "%zu %s: %s",
                         count[end],
                         end == END_UNCERTAIN ? (count[end] == 1 ? "stack is uncertain"
                                                                 : "distinct stacks are uncertain")
                         : count[end] == 1    ? "stack ends early"
                                              : "distinct stacks end early",
                         stack_end_reason(end));
}

static const char *name_of_process(struct arena *arena, pid_t pid)
{
    char path[32], name[64];
    snprintf(path, sizeof(path), "/proc/%d/comm", pid);
    ssize_t length = file_read_short(AT_FDCWD, path, name, sizeof(name));
    return length > 0 ? arena_strndup(arena, name, length - 1) : NULL;
}

static struct report_process identify(const struct report_input *input, struct arena *arena)
{
    const struct identity *identity = &input->target->identity;
    struct report_process process = {
        .host = arena_strdup(arena, identity->host),
        .pid = identity->pid,
        .inner_pid = input->target->in_pid_namespace ? identity->inner_pid : 0,
        .ppid = identity->ppid,
        .name = arena_strdup(arena, identity->name),
        .arch = input->snapshot->arch->name,
        .time = input->snapshot->time,
        .boot_id = arena_strdup(arena, identity->boot_id),
        .start_ticks = identity->start_ticks,
        .from_core = input->target->core != NULL,
        .pause = input->snapshot->pause,
    };
    VECTOR_EACH (word, &identity->command)
        vector_push(&process.command, arena_strdup(arena, *word));
    return process;
}

static void builder_free(struct builder *builder)
{
    arena_free(&builder->scratch);
    vector_free(&builder->named.frames);
    vector_free(&builder->unfolded.frames);
    vector_free(&builder->modules_used);
    hash_map_free(&builder->by_address);
    hash_map_free(&builder->by_logical);
    hash_map_free(&builder->module_index);
    hash_map_free(&builder->stack_index);
    hash_map_free(&builder->outer_tid);
}

void report_add_process(struct report *report, struct report_input *input)
{
    vector_push(&report->processes, identify(input, &report->arena));
    struct report_process *process = vector_last(&report->processes);
    struct builder builder = {.input = input, .process = process, .arena = &report->arena};

    for (size_t i = 0; i < input->snapshot->threads.count; i++)
        add_thread(&builder, &input->snapshot->threads.items[i], &input->tasks->threads.items[i]);
    vector_reserve(&process->fibers, input->tasks->fibers.count);
    VECTOR_EACH (fiber, &input->tasks->fibers)
        add_fiber(&builder, fiber);
    share_stacks_with_fibers(process);
    if (process->tracer_pid)
        process->tracer_name = name_of_process(&report->arena, process->tracer_pid);

    /* Last, since naming a frame can add to them. */
    warnings_add_all(&process->warnings, input->warnings);
    VECTOR_EACH (module, &builder.modules_used)
        warnings_add_all(&process->warnings, &(*module)->warnings);
    warn_of_missing_stacks(&builder);
    warn_of_incomplete_stacks(process);
    builder_free(&builder);
}
