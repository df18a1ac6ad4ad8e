/* Turns the chosen stacks into fibers, and gives each thread the stack that it has left. */
#include "modules/libc.h"
#include "runtimes/stack_search/select/selection.h"

#include <inttypes.h>
#include <string.h>

/* Of the innermost part of a stack, where a fiber that has run leaves its traces. */
#define COMPARED_SIZE 1024
/* From a stack's base to the end of a mapping that is its own. */
#define FARTHEST_TOP (16 * KIB)
#define MAX_HANDLES 16

struct listing {
    struct selection *selection;
    struct ranges taken;     /* by the fibers of earlier runtimes */
    struct hash_map by_root; /* a context, for each place where fibers' stacks end */
    bool all_threads_seen;   /* or else one of them may have been running any fiber */
    bool knows_freed_memory;
};

static void note_earlier_fibers(struct listing *listing)
{
    VECTOR_EACH (fiber, &listing->selection->tasks->fibers) {
        if (fiber->base)
            ranges_add(&listing->taken, fiber->base, fiber->base + 1);
        if (fiber->sp)
            ranges_add(&listing->taken, fiber->sp, fiber->sp + 1);
    }
    ranges_tidy(&listing->taken);
}

static struct task fiber_on(const struct selection *selection, const struct stack *stack,
                            const struct loaded_library *library)
{
    return (struct task){
        .id = arena_printf(selection->tasks->arena, "%#" PRIx64, stack->base),
        .runtime = library->kind->name,
        .base = stack->base,
    };
}

static int store_stack(struct selection *selection, const struct stack *stack, struct task *task)
{
    uint64_t handles[MAX_HANDLES];
    struct stack_in_progress stored = {task, NULL, &selection->trace,
                                       &selection->snapshot->bytes.memory, .handles = handles};
    for (size_t i = 0; i < stack->context_count && stored.handle_count < MAX_HANDLES; i++)
        if (stack->contexts[i].slot == stack->current->slot)
            handles[stored.handle_count++] = stack->contexts[i].handle;
    selection_walk(selection, stack->current);
    task->sp = task->sp ? task->sp : selection->trace.frames.items[0].sp;
    return tasks_store_stack(selection->tasks, stored);
}

/* A thread that ran during the stop may have switched to the fiber, or ended it. */
static bool has_stayed(const struct listing *listing, const struct stack *stack)
{
    const struct selection *selection = listing->selection;
    if (selection->stood_still)
        return true;
    uint8_t then[COMPARED_SIZE], now[COMPARED_SIZE];
    size_t size = MIN(stack->base - stack->low, COMPARED_SIZE);
    return listing->all_threads_seen &&
           memory_read(&selection->snapshot->bytes.memory, stack->low, then, size) &&
           memory_read(&selection->process->target->memory, stack->low, now, size) &&
           memcmp(then, now, size) == 0;
}

/* Only glibc's heap is read, and any other allocator takes the name of its functions. */
static bool uses_glibc_malloc(const struct module_set *modules)
{
    struct symbol_match match;
    VECTOR_EACH (module, &modules->loaded)
        if (!is_toolchain_file((*module)->path) && module_find_export(*module, "malloc", &match))
            return false;
    return !module_set_libc(modules) ||
           module_set_find_export(modules, "gnu_get_libc_version", &match);
}

/* A stack that has a mapping and a guard of its own is unmapped when it is freed. */
static bool may_be_freed(const struct listing *listing, const struct stack *stack)
{
    const struct maps *maps = listing->selection->process->maps;
    const struct mapping *mapping = maps_find(maps, stack->low);
    const struct mapping *guard = mapping ? maps_find(maps, mapping->start - 1) : NULL;
    return !listing->knows_freed_memory &&
           !(guard && !guard->readable && mapping->end - stack->base <= FARTHEST_TOP);
}

static void list_parked(struct listing *listing, const struct stack *stack)
{
    struct selection *selection = listing->selection;
    const struct left_context *context = stack->current;
    hash_map_put(&listing->by_root, context->shape.root_pc, (uintptr_t)context);
    if (ranges_overlap(&listing->taken, stack->low, stack->base + 1))
        return;
    struct task fiber = fiber_on(selection, stack, context->library);
    fiber.name = context->verdict.name;
    fiber.state = context->verdict.state;
    fiber.certain = context->verdict.certain && !stack->ambiguous && !may_be_freed(listing, stack);
    if (fiber.certain && !has_stayed(listing, stack)) {
        fiber.certain = false;
        selection->moved++;
    }
    fiber.stack = store_stack(selection, stack, &fiber);
    vector_push(&selection->tasks->fibers, fiber);
}

/* A thread's own stack, if it has left a context there; or NULL. */
static const struct stack *left_behind(const struct selection *selection, size_t thread)
{
    struct address_range own = selection_own_stack(selection, thread);
    // Fibers' stacks may lie in its frames, but nothing lies between its base and its top.
    size_t above = vector_upper_bound(&selection->stacks, .base, own.end);
    const struct stack *stack = above ? &selection->stacks.items[above - 1] : NULL;
    bool is_it = stack && stack->base > own.start && stack->is_thread && stack->thread == NO_THREAD;
    return is_it && stack->current ? stack : NULL;
}

/* The runtime of the fiber that a thread is on, or NULL if nothing shows that it is on one. */
static const struct loaded_library *library_under(const struct listing *listing,
                                                  const struct stack *stack,
                                                  const struct left_context *own)
{
    struct selection *selection = listing->selection;
    const struct trace *trace = &selection->tasks->threads.items[stack->thread].trace;
    const struct known_entry *entry =
        trace->entry_of ? code_index_entry(selection->index, trace->entry_pc) : NULL;
    if (entry)
        return loaded_library_for(selection->libraries, entry->family, trace->entry_pc);
    const struct left_context *alike =
        hash_map_pointer(&listing->by_root, selection->threads.items[stack->thread].root_pc);
    alike = stack->context_count ? stack->contexts : alike ? alike : own;
    return alike ? alike->library : NULL;
}

/* For a few instructions of a switch, sp is on a stack whose registers are not yet loaded. */
static void mend_trace(struct selection *selection, const struct stack *stack, struct trace *trace)
{
    struct trace_frame first = trace->frames.items[0];
    if (!code_index_routine_around(selection->index, first.pc) || trace->base == stack->base)
        return;
    for (size_t i = 0; i < stack->context_count; i++) {
        if (first.sp - stack->contexts[i].slot > sizeof(uint64_t))
            continue;
        selection_walk(selection, &stack->contexts[i]);
        *trace = (struct trace){trace->frames, selection->trace.end, selection->trace.entry_of,
                                selection->trace.entry_pc, .base = selection->trace.base};
        trace->frames.count = 1;
        VECTOR_EACH (frame, &selection->trace.frames)
            vector_push(&trace->frames, *frame);
        selection->threads.items[stack->thread] = selection_measure(selection, trace);
        return;
    }
}

static void list_running(struct listing *listing, const struct stack *stack)
{
    struct selection *selection = listing->selection;
    struct thread_task *task = &selection->tasks->threads.items[stack->thread];
    mend_trace(selection, stack, &task->trace);
    if (stack->is_thread)
        return;
    const struct stack *own = left_behind(selection, stack->thread);
    if (own && task->own_stack == NO_STACK)
        task->own_stack = store_stack(selection, own, &task->task);
    const struct loaded_library *library = library_under(listing, stack, own ? own->current : NULL);
    if (!library || task->fiber != NO_FIBER || ranges_contain(&listing->taken, stack->base))
        return;

    selection_cut(&selection->threads.items[stack->thread], &task->trace);
    // Without an entry marker, what shows a fiber's start is that the parked ones end there too.
    const struct left_context *alike =
        hash_map_pointer(&listing->by_root, selection->threads.items[stack->thread].root_pc);
    if (alike && alike->shape.complete && task->trace.end == END_NO_RULE)
        task->trace.end = END_OUTERMOST;
    struct task fiber = fiber_on(selection, stack, library);
    fiber.state = FIBER_RUNNING;
    fiber.certain = true;
    for (size_t i = 0; i < stack->context_count && !fiber.name; i++)
        fiber.name = stack->contexts[i].verdict.name;
    tasks_add_on_thread(selection->tasks, stack->thread, fiber);
}

void selection_list(struct selection *selection)
{
    struct listing listing = {.selection = selection,
                              .all_threads_seen = true,
                              .knows_freed_memory = uses_glibc_malloc(selection->process->modules)};
    note_earlier_fibers(&listing);
    VECTOR_EACH (thread, &selection->snapshot->threads)
        listing.all_threads_seen &=
            thread->capture == CAPTURE_NO_STACK || thread_has_registers(thread);
    VECTOR_EACH (stack, &selection->stacks)
        if (stack->thread == NO_THREAD && stack->current && !stack->is_thread)
            list_parked(&listing, stack);
    VECTOR_EACH (stack, &selection->stacks)
        if (stack->thread != NO_THREAD)
            list_running(&listing, stack);
    ranges_free(&listing.taken);
    hash_map_free(&listing.by_root);
}
