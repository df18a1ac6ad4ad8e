/* Turns the chosen stacks into fibers, and gives each thread the stack that it has left. */
#include "runtimes/native/census.h"

#include <inttypes.h>

struct listing {
    struct census *census;
    struct ranges taken;     /* by the fibers of earlier providers */
    struct hash_map by_root; /* a context, for each place where fibers' stacks end */
    bool all_threads_known;
};

static void note_earlier_fibers(struct listing *listing)
{
    VECTOR_EACH (fiber, &listing->census->tasks->fibers) {
        if (fiber->base)
            ranges_add(&listing->taken, fiber->base, fiber->base + 1);
        if (fiber->sp)
            ranges_add(&listing->taken, fiber->sp, fiber->sp + 1);
    }
    ranges_tidy(&listing->taken);
}

static struct fiber fiber_on(const struct census *census, const struct stack *stack,
                             const struct loaded_runtime *runtime)
{
    return (struct fiber){
        .id = arena_printf(&census->tasks->arena, "%#" PRIx64, stack->base),
        .runtime = runtime->kind->name,
        .base = stack->base,
    };
}

static int store_stack(struct census *census, const struct context *context)
{
    census_walk(census, context);
    return stack_table_add(&census->tasks->stacks, &census->trace);
}

static void list_parked(struct listing *listing, const struct stack *stack)
{
    struct census *census = listing->census;
    const struct context *context = stack->current;
    hash_map_put(&listing->by_root, context->shape.root_pc, (uintptr_t)context);
    if (ranges_overlap(&listing->taken, stack->low, stack->base + 1))
        return;
    struct fiber fiber = fiber_on(census, stack, context->runtime);
    fiber.stack = store_stack(census, context);
    fiber.sp = census->trace.frames.items[0].sp;
    fiber.name = context->verdict.name;
    fiber.state = context->verdict.state;
    // A thread that we could not see may have been running it.
    fiber.certain = context->verdict.certain && !stack->ambiguous && listing->all_threads_known;
    vector_push(&census->tasks->fibers, fiber);
}

/* The context in which a thread has left its own stack, or NULL. */
static const struct context *left_behind(const struct census *census, size_t thread)
{
    struct address_range own = census_own_stack(census, thread);
    // Fibers' stacks may lie in its frames, but nothing lies between its base and its top.
    size_t above = vector_upper_bound(&census->stacks, own.end);
    const struct stack *stack = above ? &census->stacks.items[above - 1] : NULL;
    bool is_it = stack && stack->base > own.start && stack->is_thread && stack->thread == NO_THREAD;
    return is_it ? stack->current : NULL;
}

/* The runtime of the fiber that a thread is on, or NULL if nothing shows that it is on one. */
static const struct loaded_runtime *
runtime_under(const struct listing *listing, const struct stack *stack, const struct context *own)
{
    struct census *census = listing->census;
    const struct trace *trace = &census->tasks->threads.items[stack->thread].trace;
    const struct known_entry *entry =
        trace->entry_of ? code_index_entry(census->index, trace->entry_pc) : NULL;
    if (entry)
        return loaded_runtime_for(census->runtimes, entry->family, trace->entry_pc);
    const struct context *alike =
        hash_map_pointer(&listing->by_root, census->threads.items[stack->thread].root_pc);
    alike = stack->context_count ? stack->contexts : alike ? alike : own;
    return alike ? alike->runtime : NULL;
}

/* For a few instructions of a switch, sp is on a stack whose registers are not yet loaded. */
static void mend_trace(struct census *census, const struct stack *stack, struct trace *trace)
{
    struct trace_frame first = trace->frames.items[0];
    if (!code_index_routine_around(census->index, first.pc) || trace->base == stack->base)
        return;
    for (size_t i = 0; i < stack->context_count; i++) {
        if (first.sp - stack->contexts[i].slot > sizeof(uint64_t))
            continue;
        census_walk(census, &stack->contexts[i]);
        *trace = (struct trace){trace->frames, census->trace.end, census->trace.entry_of,
                                census->trace.entry_pc, .base = census->trace.base};
        trace->frames.count = 1;
        VECTOR_EACH (frame, &census->trace.frames)
            vector_push(&trace->frames, *frame);
        census->threads.items[stack->thread] = census_measure(census, trace);
        return;
    }
}

static void list_running(struct listing *listing, const struct stack *stack)
{
    struct census *census = listing->census;
    struct thread_task *task = &census->tasks->threads.items[stack->thread];
    mend_trace(census, stack, &task->trace);
    if (stack->is_thread)
        return;
    const struct context *own = left_behind(census, stack->thread);
    if (own && task->own_stack == NO_STACK)
        task->own_stack = store_stack(census, own);
    const struct loaded_runtime *runtime = runtime_under(listing, stack, own);
    if (!runtime || task->fiber != NO_FIBER || ranges_contain(&listing->taken, stack->base))
        return;

    census_cut(&census->threads.items[stack->thread], &task->trace);
    struct fiber fiber = fiber_on(census, stack, runtime);
    fiber.state = FIBER_RUNNING;
    fiber.certain = true;
    for (size_t i = 0; i < stack->context_count && !fiber.name; i++)
        fiber.name = stack->contexts[i].verdict.name;
    pid_t tid = census->context->snapshot->threads.items[stack->thread].tid;
    tasks_add_on_thread(census->tasks, stack->thread, tid, fiber);
}

void census_list(struct census *census)
{
    struct listing listing = {.census = census, .all_threads_known = true};
    note_earlier_fibers(&listing);
    VECTOR_EACH (thread, &census->context->snapshot->threads)
        listing.all_threads_known &= thread->capture == CAPTURE_NO_STACK ||
                                     (thread_has_registers(thread) && thread->consistent);

    VECTOR_EACH (stack, &census->stacks)
        if (stack->thread == NO_THREAD && stack->current && !stack->is_thread)
            list_parked(&listing, stack);
    VECTOR_EACH (stack, &census->stacks)
        if (stack->thread != NO_THREAD)
            list_running(&listing, stack);
    ranges_free(&listing.taken);
    hash_map_free(&listing.by_root);
}
