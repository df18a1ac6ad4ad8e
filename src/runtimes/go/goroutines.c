#include "runtimes/go/goroutines.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>

#define MAIN_GOROUTINE 1
#define NO_THREAD SIZE_MAX

struct listing {
    const struct go_layout *layout;
    struct go_code *code;
    struct runtime_context *context;
    struct memory *copied;
    struct tasks *tasks;
    struct hash_map threads; /* from a thread's own ID for itself to its index */
    struct hash_map places;  /* from an address to a struct source_place */
    struct hash_map entries; /* from a start pc to a name */
    const char *wait_reasons[UINT8_MAX + 1];
    struct trace trace;
    bool world_stood_still;
    size_t moved; /* goroutines whose stacks may be torn */
};

static const struct source_place *place_at(struct listing *listing, uint64_t address)
{
    struct source_place *place = hash_map_pointer(&listing->places, address);
    if (place)
        return place;
    place = arena_alloc(&listing->tasks->arena, sizeof(*place));
    struct code_names names = {&listing->tasks->arena};
    if (listing->code->source.name(&listing->code->source, address, &names)) {
        const struct code_name *name = &names.chain.items[0];
        *place = (struct source_place){name->function, name->file, name->line};
    }
    vector_free(&names.chain);
    hash_map_put(&listing->places, address, (uintptr_t)place);
    return place;
}

static const char *entry_name(struct listing *listing, uint64_t start_pc)
{
    if (!hash_map_find(&listing->entries, start_pc)) {
        struct go_function function;
        char name[GO_NAME_SIZE];
        bool known =
            go_code_function_at(listing->code, start_pc, &function) &&
            go_code_function_at(listing->code, go_wrapped_function(&function), &function) &&
            go_function_name(&function, name);
        const char *copy = known ? arena_strdup(&listing->tasks->arena, name) : NULL;
        hash_map_put(&listing->entries, start_pc, (uintptr_t)copy);
    }
    return hash_map_pointer(&listing->entries, start_pc);
}

static const char *wait_reason(struct listing *listing, uint8_t reason)
{
    const char **words = &listing->wait_reasons[reason];
    if (!*words)
        *words = go_wait_reason(listing->layout, &listing->context->target->memory, reason,
                                &listing->tasks->arena);
    if (!*words)
        *words = "waiting";
    return *words;
}

static bool has_not_started(const struct goroutine *goroutine)
{
    return goroutine->pc == goroutine->start_pc;
}

static enum fiber_state state_of(const struct goroutine *goroutine)
{
    switch (goroutine->status) {
    case GO_RUNNABLE:
    case GO_PREEMPTED:
        return has_not_started(goroutine) ? FIBER_NEW : FIBER_RUNNABLE;
    case GO_RUNNING:
    case GO_SYSCALL:
        return FIBER_RUNNING;
    case GO_COPYING_STACK:
        return goroutine->machine ? FIBER_RUNNING : FIBER_PARKED;
    case GO_WAITING:
    case GO_LEAKED:
        return FIBER_PARKED;
    default:
        return FIBER_STATE_UNKNOWN;
    }
}

/* Each runtime counts from 1. */
static const char *unique_id(struct listing *listing, uint64_t id)
{
    struct arena *arena = &listing->tasks->arena;
    size_t earlier = listing->layout->earlier_runtimes;
    return earlier ? arena_printf(arena, "%zu:%" PRIu64, earlier + 1, id)
                   : arena_printf(arena, "%" PRIu64, id);
}

static struct fiber describe(struct listing *listing, const struct goroutine *goroutine)
{
    struct fiber fiber = {
        .id = unique_id(listing, goroutine->id),
        .runtime = "go",
        .state = state_of(goroutine),
        .stack = NO_STACK,
        .certain = true,
        .entry = entry_name(listing, goroutine->start_pc),
    };
    fiber.has_sticky = fiber.sticky = goroutine->locked_machine;
    if (goroutine->id != MAIN_GOROUTINE)
        fiber.created_by = *place_at(listing, goroutine->created_at - 1);
    if (goroutine->status == GO_SYSCALL)
        fiber.wait.kind = "syscall";
    else if (fiber.state == FIBER_PARKED)
        fiber.wait.kind = wait_reason(listing, goroutine->wait_reason);
    fiber.wait.timed = same_string(fiber.wait.kind, "sleep");
    return fiber;
}

static size_t thread_of(struct listing *listing, uint64_t machine)
{
    uint64_t tid;
    if (!machine || !memory_read_u64(listing->copied, machine + listing->layout->m.tid, &tid))
        return NO_THREAD;
    const uint64_t *index = hash_map_find(&listing->threads, tid);
    return index ? *index : NO_THREAD;
}

static bool is_current(struct listing *listing, uint64_t machine, uint64_t address)
{
    uint64_t current;
    return machine &&
           memory_read_u64(listing->copied, machine + listing->layout->m.current, &current) &&
           current == address;
}

/* Into listing->trace, from where the goroutine last left its stack. */
static void unwind_saved(struct listing *listing, const struct goroutine *goroutine, uint64_t sp)
{
    struct snapshot *snapshot = listing->context->snapshot;
    const struct span *window = copied_bytes_find(&snapshot->bytes, sp);
    struct unwind_request request = {
        .start = {.registers.pc = goroutine->pc, .exact_pc = has_not_started(goroutine)},
        .stack = listing->copied,
        .window = window ? *window : (struct span){0},
    };
    register_set(&request.start.registers, snapshot->arch->sp, sp);
    unwind(listing->context->unwinder, &request, &listing->trace);
    /* A whole stack ends in runtime.goexit. */
    if (listing->trace.zero_return)
        listing->trace.end = END_NO_RULE;
}

/* Goes on from a thread's system stack into the goroutine that it left at sp. */
static void continue_trace(struct listing *listing, const struct goroutine *goroutine, uint64_t sp,
                           struct trace *trace)
{
    unwind_saved(listing, goroutine, sp);
    struct trace *rest = &listing->trace;
    rest->frames.items[0].via = VIA_RUNTIME;
    /* That one stands in for the switch, which the thread's own frames show. */
    size_t first = go_code_is_in(listing->code, goroutine->pc, "runtime.systemstack_switch");
    for (size_t i = first; i < rest->frames.count; i++)
        vector_push(&trace->frames, rest->frames.items[i]);
    if (trace->end == END_OUTERMOST)
        trace->end = rest->end;
    trace->base = rest->base;
}

/* Makes the thread's stack lead to the goroutine's base. False if it is not working for it. */
static bool join_thread(struct listing *listing, const struct goroutine *goroutine,
                        struct trace *trace)
{
    if (!trace->frames.count)
        return false;
    struct trace_frame last = *vector_last(&trace->frames);
    uint64_t address = trace_frame_address(&last);
    if (go_on_stack(goroutine, last.sp)) {
        /* gogo moves to the stack first, and to the goroutine's pc last. */
        if (go_code_is_in(listing->code, address, "gogo"))
            continue_trace(listing, goroutine, last.sp, trace);
        else if (trace->end == END_OUTERMOST &&
                 !go_code_is_in(listing->code, address, "runtime.goexit"))
            trace->end = END_NO_RULE;
        return true;
    }
    struct go_function function;
    if (go_code_function_at(listing->code, address, &function) &&
        function.image->module != listing->layout->module && !go_is_plugin(function.image->module))
        return false; /* it has called into another runtime */
    if (go_code_is_in(listing->code, address, "runtime.mstart"))
        return false;
    if (goroutine->sp)
        continue_trace(listing, goroutine, goroutine->sp, trace);
    else
        trace->end = END_NO_REGISTERS;
    return true;
}

/*
 * A record is copied before its stack. If a thread ran in between, the stack may have changed, or
 * passed to another goroutine. That is not so if the record is the same even now.
 */
static bool has_stayed(struct listing *listing, uint64_t address, const struct goroutine *then)
{
    uint8_t record[GO_LARGEST_RECORD];
    struct goroutine now;
    return memory_read(&listing->context->target->memory, address, record,
                       listing->layout->g.size) &&
           go_decode(listing->layout, record, &now) && now.id == then->id &&
           now.status == then->status && now.sp == then->sp && now.pc == then->pc;
}

static void add_goroutine(struct listing *listing, uint64_t address,
                          const struct goroutine *goroutine)
{
    struct tasks *tasks = listing->tasks;
    struct fiber fiber = describe(listing, goroutine);
    bool on_machine = is_current(listing, goroutine->machine, address);
    size_t index = thread_of(listing, on_machine ? goroutine->machine : goroutine->locked_machine);
    const struct thread *thread =
        index == NO_THREAD ? NULL : &listing->context->snapshot->threads.items[index];
    /* A thread that woke while it was read in place shows where it was before it took this one. */
    bool was_seen = thread && thread_has_registers(thread) && thread->consistent;
    if (on_machine && was_seen && tasks->threads.items[index].fiber == NO_FIBER &&
        join_thread(listing, goroutine, &tasks->threads.items[index].trace)) {
        tasks_add_on_thread(tasks, index, thread->tid, fiber);
        return;
    }

    fiber.tid = thread ? thread->tid : 0;
    if (goroutine->status == GO_RUNNING && !was_seen) {
        fiber.why = "it was running on a thread that was not stopped";
    } else if (!goroutine->sp) {
        fiber.why = "the runtime was moving its stack";
    } else {
        unwind_saved(listing, goroutine, goroutine->sp);
        fiber.sp = goroutine->sp;
        fiber.base = listing->trace.base;
        fiber.stack = stack_table_add(&tasks->stacks, &listing->trace);
        fiber.certain = listing->world_stood_still || (listing->trace.end == END_OUTERMOST &&
                                                       has_stayed(listing, address, goroutine));
        listing->moved += !fiber.certain;
    }
    vector_push(&tasks->fibers, fiber);
}

/* Returns how many could not be read. */
static uint64_t add_all(struct listing *listing, const struct go_slice *list)
{
    const size_t between_clocks = 256;
    uint64_t missed = 0;
    for (uint64_t i = 0; i < list->count; i++) {
        uint8_t record[GO_LARGEST_RECORD];
        uint64_t address;
        struct goroutine goroutine;
        if ((i % between_clocks == 0 && deadline_passed(listing->context->deadline)) ||
            !memory_read_u64(listing->copied, list->items + i * sizeof(address), &address))
            return missed + list->count - i;
        /* The last slot is empty while it is being appended. */
        if (!memory_read(listing->copied, address, record, listing->layout->g.size))
            missed += address != 0;
        else if (go_decode(listing->layout, record, &goroutine))
            add_goroutine(listing, address, &goroutine);
    }
    return missed;
}

void go_list_goroutines(const struct go_layout *layout, struct go_code *code, struct tasks *tasks)
{
    struct runtime_context *context = code->context;
    struct snapshot *snapshot = context->snapshot;
    struct listing listing = {layout,  code,
                              context, &snapshot->bytes.memory,
                              tasks,   .world_stood_still = snapshot_stood_still(snapshot)};
    struct go_slice list;
    if (!go_read_list(layout, listing.copied, &list)) {
        if (snapshot->runtimes_copied)
            warnings_add(context->warnings, WARNING_INCOMPLETE, "goroutines_unreadable",
                         "the list of goroutines is damaged, so none are shown");
        return;
    }
    for (size_t i = 0; i < snapshot->threads.count; i++)
        hash_map_put(&listing.threads, (uint64_t)snapshot->threads.items[i].inner_tid, i);

    uint64_t missed = add_all(&listing, &list);
    if (missed)
        warnings_add(context->warnings, WARNING_INCOMPLETE, "goroutines_unreadable",
                     "%" PRIu64 " of %" PRIu64 " goroutine records were not read", missed,
                     list.count);
    if (listing.moved)
        warnings_add(context->warnings, WARNING_NOTE, "goroutines_moved",
                     "not every thread was stopped, and the stacks of %zu goroutines that ran "
                     "meanwhile may be wrong; they are marked uncertain",
                     listing.moved);
    hash_map_free(&listing.threads);
    hash_map_free(&listing.places);
    hash_map_free(&listing.entries);
    vector_free(&listing.trace.frames);
}
