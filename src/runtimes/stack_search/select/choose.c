/*
 * Old contexts stay behind on a stack, and old handles in frames that have returned. A context is
 * current only if its handle is in memory that is itself in use.
 */
#include "runtimes/stack_search/select/selection.h"

#include <elf.h>

/* Dropping a stack drops the handles on it, and so perhaps more stacks. */
#define MOST_ROUNDS 16
/* The part of a stack that was once in use shows by its return addresses, at most so far apart. */
#define WIDEST_FRAME (4 * KIB)
#define BELOW_LAST_CALL 256
#define MOST_DEAD_FRAMES 4096
#define WIDEST_GUARD (64 * KIB)

enum strength { HELD_BY_NOTHING, HELD_BY_REGISTER, HELD_BY_ITSELF, HELD_BY_STACK, HELD_BY_HEAP };

static int compare_contexts(const void *left_item, const void *right_item)
{
    const struct left_context *left = left_item, *right = right_item;
    int order = compare_u64(left->shape.base, right->shape.base);
    order = order ? order : compare_u64(left->slot, right->slot);
    return order ? order : compare_u64(left->handle, right->handle);
}

/* The lowest sp of the frames that are on the same stack as the outermost. */
static uint64_t thread_low(const struct selection *selection, size_t thread)
{
    const struct trace *trace = &selection->tasks->threads.items[thread].trace;
    size_t at = selection->threads.items[thread].length - 1;
    while (at > 0 && !trace->frames.items[at - 1].signal_frame)
        at--;
    return trace->frames.items[at].sp - selection->snapshot->arch->red_zone;
}

static struct stack *first_stack_above(const struct selection *selection, uint64_t address)
{
    if (!selection->stacks.items)
        return NULL;
    size_t index = vector_upper_bound(&selection->stacks, .base, address);
    return index < selection->stacks.count ? &selection->stacks.items[index] : NULL;
}

/* Whether return addresses lead from `address` up to the stack, without meeting another's base. */
static bool is_in_trail(const struct selection *selection, const struct stack *stack,
                        uint64_t address)
{
    const uint64_t *calls = selection->return_addresses.items;
    uint64_t floor = stack > selection->stacks.items ? stack[-1].base : 0;
    size_t at = vector_upper_bound(&selection->return_addresses, ITSELF, address + BELOW_LAST_CALL);
    if (at == 0 || calls[at - 1] < floor || calls[at - 1] + WIDEST_FRAME < address)
        return false;
    size_t end = MIN(selection->return_addresses.count, at + MOST_DEAD_FRAMES);
    while (at < end && calls[at - 1] < stack->low && calls[at] - calls[at - 1] <= WIDEST_FRAME)
        at++;
    return calls[at - 1] + WIDEST_FRAME >= stack->low;
}

/* Whether the address is in a mapping that is all this thread's stack. */
static bool is_in_thread_mapping(const struct selection *selection, const struct stack *stack,
                                 uint64_t address)
{
    const struct maps *maps = selection->process->maps;
    const struct mapping *mapping = stack->is_thread ? maps_find(maps, stack->base - 1) : NULL;
    if (!mapping || address < mapping->start)
        return false;
    const struct mapping *guard = maps_find(maps, mapping->start - 1);
    return mapping == maps_find(maps, target_auxv(selection->process->target, AT_RANDOM)) ||
           (guard && !guard->readable && guard->end - guard->start <= WIDEST_GUARD);
}

static bool is_in_use(const struct stack *stack)
{
    return stack->thread != NO_THREAD || stack->current;
}

static enum strength strength_of(const struct selection *selection, const struct stack *own,
                                 const struct left_context *context)
{
    if (!context->handle)
        return HELD_BY_REGISTER;
    const struct stack *holder = first_stack_above(selection, context->handle);
    if (!holder)
        return HELD_BY_HEAP;
    if (context->handle >= holder->low) {
        if (holder == own)
            return HELD_BY_ITSELF;
        return is_in_use(holder) ? HELD_BY_STACK : HELD_BY_NOTHING;
    }
    // A record with a pc in it would look like a trail, and often stands just below its stack.
    const struct context_layout *layout = &context->routine->layout;
    bool has_pc = layout->pc.in != PLACE_NONE || layout->slot_in_record;
    bool is_dead = is_in_thread_mapping(selection, holder, context->handle) ||
                   (!has_pc && is_in_trail(selection, holder, context->handle));
    return is_dead ? HELD_BY_NOTHING : HELD_BY_HEAP;
}

/* Higher is better, and 0 is not alive. */
static uint64_t merit_of(const struct selection *selection, const struct stack *stack,
                         const struct left_context *context)
{
    enum strength strength = strength_of(selection, stack, context);
    if (strength == HELD_BY_NOTHING)
        return 0;
    bool started = context->routine->layout.kind != CONTEXT_UNSTARTED;
    uint64_t rank = (uint64_t)started << 4 | (uint64_t)!context->guessed << 3 | strength;
    return rank << 32 | (UINT32_MAX - context->shape.doubts);
}

static void choose_current(const struct selection *selection, struct stack *stack)
{
    const struct left_context *best = NULL;
    uint64_t best_merit = 0;
    for (size_t i = 0; i < stack->context_count; i++) {
        const struct left_context *context = &stack->contexts[i];
        uint64_t merit = merit_of(selection, stack, context);
        if (merit == 0 || merit < best_merit)
            continue;
        bool same_slot = best && best->slot == context->slot;
        stack->ambiguous = merit == best_merit && (stack->ambiguous || !same_slot);
        best = context;
        best_merit = merit;
    }
    // Of the handles to one slot, the runtime's own record has the most to say.
    for (size_t i = 0; best && i < stack->context_count; i++) {
        const struct left_context *other = &stack->contexts[i];
        if (other->slot == best->slot && other->verdict.is == VERDICT_FINISHED)
            best = NULL;
        else if (other->slot == best->slot && other->verdict.name)
            best = other;
    }
    stack->current = best;
}

static void group_contexts(struct selection *selection)
{
    vector_sort(&selection->contexts, compare_contexts);
    VECTOR_EACH (context, &selection->contexts) {
        if (selection->stacks.count == 0 ||
            vector_last(&selection->stacks)->base != context->shape.base)
            vector_push(&selection->stacks,
                        (struct stack){context->shape.base, context_low(context),
                                       context->shape.is_thread, NO_THREAD, context, 0, context});
        vector_last(&selection->stacks)->context_count++;
    }
}

/* The stack that a thread is on: by its base, or by its sp where its frames do not reach that. */
static struct stack *stack_under(const struct selection *selection, size_t thread)
{
    const struct shape *shape = &selection->threads.items[thread];
    struct stack *stack = first_stack_above(selection, shape->base - 1);
    if (stack && stack->base == shape->base)
        return stack;
    const struct trace *trace = &selection->tasks->threads.items[thread].trace;
    if (shape->is_thread || trace->entry_of)
        return NULL;
    uint64_t sp = trace->frames.items[0].sp;
    stack = first_stack_above(selection, sp);
    bool is_on_it =
        stack && (sp + BELOW_LAST_CALL >= stack->low || is_in_trail(selection, stack, sp) ||
                  is_in_thread_mapping(selection, stack, sp));
    return is_on_it ? stack : NULL;
}

static void place_threads(struct selection *selection)
{
    AUTO_VECTOR(struct stack) more = {0};
    for (size_t i = 0; i < selection->threads.count; i++) {
        const struct shape *shape = &selection->threads.items[i];
        if (shape->length == 0)
            continue;
        struct stack *stack = stack_under(selection, i);
        if (!stack || stack->thread != NO_THREAD) {
            vector_push(&more, (struct stack){.base = shape->base, .is_thread = shape->is_thread});
            stack = vector_last(&more);
        }
        stack->thread = (int)i;
        stack->low = thread_low(selection, i);
    }
    VECTOR_EACH (stack, &more)
        vector_push(&selection->stacks, *stack);
    vector_sort_by(&selection->stacks, .base);
}

/*
 * Old frames below a fiber's own can end in a word that looks like a beginning. A true neighbour
 * would have begun where that fiber did.
 */
static bool is_left_below(const struct selection *selection, const struct stack *stack,
                          const struct stack *fiber)
{
    return fiber->context_count && !fiber->is_thread && stack->base < fiber->low &&
           stack->contexts->routine->family == fiber->contexts->routine->family &&
           !stack->contexts->shape.has_entry && fiber->contexts->shape.complete &&
           stack->contexts->shape.root_pc != fiber->contexts->shape.root_pc &&
           is_in_trail(selection, fiber, stack->base);
}

/* A context that cannot be followed to its base is an old one if it is on a known stack. */
static bool is_fragment(const struct selection *selection, const struct stack *stack)
{
    const struct stack *next = first_stack_above(selection, stack->base);
    if (stack->thread != NO_THREAD || !next)
        return false;
    if (stack->contexts->shape.complete)
        return !stack->is_thread && is_left_below(selection, stack, next);
    return stack->base >= next->low || is_in_trail(selection, next, stack->base) ||
           is_in_thread_mapping(selection, next, stack->base);
}

static void drop_fragments(struct selection *selection)
{
    size_t kept = 0;
    VECTOR_EACH (stack, &selection->stacks) {
        stack->context_count = is_fragment(selection, stack) ? 0 : stack->context_count;
    }
    VECTOR_EACH (stack, &selection->stacks)
        if (stack->context_count || stack->thread != NO_THREAD)
            selection->stacks.items[kept++] = *stack;
    selection->stacks.count = kept;
}

void selection_choose(struct selection *selection)
{
    group_contexts(selection);
    place_threads(selection);
    drop_fragments(selection);
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        changed = false;
        VECTOR_EACH (stack, &selection->stacks) {
            if (stack->thread != NO_THREAD)
                continue;
            const struct left_context *before = stack->current;
            choose_current(selection, stack);
            if (stack->current)
                stack->low = context_low(stack->current);
            changed |= stack->current != before;
        }
    }
}

bool selection_has_in_use(const struct selection *selection, uint64_t address)
{
    const struct stack *stack = first_stack_above(selection, address);
    return stack && is_in_use(stack) &&
           (address >= stack->low || is_in_trail(selection, stack, address) ||
            is_in_thread_mapping(selection, stack, address));
}
