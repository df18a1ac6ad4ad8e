/* Unwinds a saved context, and tells a real chain of calls from the leavings of several. */
#include "runtimes/stack_search/select/selection.h"

#include "unwind/calls.h"
#include "unwind/edges.h"

#define NO_CALL (EDGE_VERIFIED + 1)

static unsigned judge_call(struct selection *selection, uint64_t return_address, uint64_t callee)
{
    struct key key = KEY(return_address, callee);
    const uint64_t *known = key_map_find(&selection->edges, key);
    if (known)
        return (unsigned)*known;
    struct unwinder *unwinder = selection->unwinder;
    unsigned edge = NO_CALL;
    if (code_index_calls_switch(selection->index, return_address))
        edge = EDGE_WRONG; // It ends in an indirect jump, yet nothing is parked on top of it.
    else if (is_return_address(unwinder, return_address))
        edge = edge_judge(unwinder, return_address, callee);
    key_map_put(&selection->edges, key, edge);
    return edge;
}

static bool is_thread_root(struct selection *selection, uint64_t pc)
{
    if (!hash_map_find(&selection->thread_roots, pc))
        hash_map_put(&selection->thread_roots, pc, code_index_is_thread_root(selection->index, pc));
    return *hash_map_find(&selection->thread_roots, pc);
}

struct shape selection_measure(struct selection *selection, const struct trace *trace)
{
    const struct trace_frame *frames = trace->frames.items;
    struct shape shape = {.length = trace->frames.count, .base = trace->base};
    if (shape.length == 0)
        return shape;
    shape.plausible = true;
    shape.complete = trace->end == END_OUTERMOST;
    shape.has_entry = trace->entry_of;
    shape.root_pc = trace->entry_of ? trace->entry_pc : frames[shape.length - 1].pc;
    shape.is_thread =
        shape.complete && !trace->entry_of && is_thread_root(selection, shape.root_pc);

    for (size_t i = 1; i < trace->frames.count; i++) {
        if (frames[i].exact_pc || frames[i].signal_frame || frames[i].logical)
            continue;
        unsigned edge = judge_call(selection, frames[i].pc, trace_frame_address(&frames[i - 1]));
        shape.doubts += edge == EDGE_POSSIBLE;
        shape.plausible &= edge != EDGE_WRONG;
        if (edge == NO_CALL && !shape.is_thread && !trace->entry_of) {
            bool is_code = maps_is_code(selection->process->maps, frames[i].pc);
            shape.complete = true;
            shape.length = i;
            shape.base = frames[i].sp;
            shape.root_pc = frames[is_code ? i : i - 1].pc;
            break;
        }
        shape.plausible &= edge != NO_CALL;
    }
    return shape;
}

void selection_cut(const struct shape *shape, struct trace *trace)
{
    if (shape->length < trace->frames.count) {
        trace->frames.count = shape->length;
        trace->end = END_OUTERMOST;
        trace->base = shape->base;
    }
}

static bool read_place(struct selection *selection, const struct left_context *context,
                       struct saved_place place, uint64_t *value)
{
    uint64_t from = place.in == PLACE_RECORD
                        ? context->handle
                        : context->slot - context->routine->layout.slot_from_handle;
    if (place.in == PLACE_NONE || from == 0 ||
        !memory_read_u64(&selection->snapshot->bytes.memory, from + place.offset, value))
        return false;
    if (place.mangled)
        *value = code_index_demangle(selection->index, *value);
    return true;
}

static bool in_one_function(struct selection *selection, uint64_t save, uint64_t jump)
{
    uint64_t function = code_index_function(selection->index, save);
    return function ? function == code_index_function(selection->index, jump)
                    : jump - save <= SAVE_TO_JUMP;
}

/* Where the entry marker starts in a register, only a function that ran has put it on the stack. */
static bool has_run(struct selection *selection, const struct left_context *context)
{
    const struct context_layout *layout = &context->routine->layout;
    uint64_t start, word;
    if (!layout->stack_start_at ||
        !read_place(selection, context, (struct saved_place){PLACE_RECORD, layout->stack_start_at},
                    &start))
        return false;
    for (size_t at = vector_upper_bound(&selection->return_addresses, ITSELF, context->slot - 1);
         at-- > 0 && selection->return_addresses.items[at] >= start;) {
        uint64_t address = selection->return_addresses.items[at];
        if (memory_read_u64(&selection->snapshot->bytes.memory, address, &word) &&
            code_index_word(selection->index, word)->entry &&
            address != context->handle + (uint64_t)layout->slot_in_record)
            return true;
    }
    return false;
}

/* Checks the record against the return address in the slot, and corrects that where it must. */
static bool record_fits(struct selection *selection, const struct left_context *context,
                        uint64_t *pc)
{
    const struct context_layout *layout = &context->routine->layout;
    if (layout->pc.in == PLACE_NONE)
        return true;
    uint64_t saved_pc, self;
    if (!read_place(selection, context, layout->pc, &saved_pc))
        return false;
    struct saved_place self_at = {PLACE_RECORD, layout->self_pointer_at};
    if (self_at.offset && (!read_place(selection, context, self_at, &self) ||
                           self != context->handle + layout->self_pointer_to))
        return false;

    switch (layout->kind) {
    case CONTEXT_SWITCHED:
        return layout->slot_in_record ? saved_pc - context->routine->start < LONGEST_SWITCH
                                      : saved_pc == *pc;
    case CONTEXT_JUMPED:
        // An exception handler's jmp_buf was left from another function, or not at all.
        return layout->slot_in_record || in_one_function(selection, saved_pc, *pc - 1);
    case CONTEXT_UNSTARTED:
        // A function may start right after another's call that does not return.
        *pc = saved_pc;
        return !has_run(selection, context) && maps_is_code(selection->process->maps, saved_pc) &&
               (code_index_function(selection->index, saved_pc) == saved_pc ||
                !is_return_address(selection->unwinder, saved_pc));
    }
    return false;
}

static bool restore(struct selection *selection, const struct left_context *context,
                    struct cursor *cursor)
{
    const struct context_layout *layout = &context->routine->layout;
    struct snapshot *snapshot = selection->snapshot;
    struct registers *registers = &cursor->registers;
    uint64_t slot =
        layout->slot_in_record ? context->handle + layout->slot_in_record : context->slot;
    if (!memory_read_u64(&snapshot->bytes.memory, slot, &registers->pc))
        return false;
    registers->pc &= selection->index->filter.mask;
    if (!record_fits(selection, context, &registers->pc))
        return false;
    for (unsigned number = 0; number < snapshot->arch->register_count; number++) {
        uint64_t value;
        if (read_place(selection, context, layout->saved[number], &value))
            register_set(registers, number, value);
    }
    cursor->via = VIA_RUNTIME;
    cursor->exact_pc = layout->kind == CONTEXT_UNSTARTED;
    register_set(registers, snapshot->arch->sp,
                 context->slot +
                     (cursor->exact_pc || layout->slot_in_record ? 0 : sizeof(uint64_t)) +
                     (uint64_t)layout->above_slot);
    if (cursor->exact_pc && layout->slot_in_record)
        register_set(registers, snapshot->arch->return_address_column, context->routine->start);
    return true;
}

static struct shape walk_once(struct selection *selection, struct unwind_request *request,
                              bool rules_only)
{
    request->rules_only = rules_only;
    unwind(selection->unwinder, request, &selection->trace);
    return selection_measure(selection, &selection->trace);
}

struct shape selection_walk(struct selection *selection, const struct left_context *context)
{
    struct copied_bytes *bytes = &selection->snapshot->bytes;
    const struct span *window = copied_bytes_find(bytes, context->slot);
    struct unwind_request request = {.stack = &bytes->memory};
    // A stack on which nothing has run yet may have nothing on it to be copied.
    bool is_blank = context->routine->layout.kind == CONTEXT_UNSTARTED &&
                    maps_find(selection->process->maps, context->slot - 1);
    if (!(window || is_blank) || !restore(selection, context, &request.start))
        return (struct shape){0};
    request.window = window ? *window : (struct span){0};

    struct trace *trace = &selection->trace;
    struct shape shape = walk_once(selection, &request, true);
    if (shape.plausible && !shape.complete && trace->end == END_NO_RULE) {
        // Guessing is of use only where it leads somewhere that cannot be reached by chance.
        shape = walk_once(selection, &request, false);
        if (!shape.plausible || !(trace->entry_of || shape.is_thread))
            shape = walk_once(selection, &request, true);
    }
    // Where the family has an entry marker, any other end is chance.
    bool has_marker = context->routine->family & (FAMILY_UCONTEXT | FAMILY_FCONTEXT);
    bool ends_oddly = trace->zero_return || shape.length < trace->frames.count;
    // A record outlives its stack, so something on that must agree with it.
    bool is_wiped = context->routine->layout.slot_in_record && shape.length == 1 &&
                    trace->frames.count > 1 &&
                    !maps_is_code(selection->process->maps, trace->frames.items[1].pc);
    if ((has_marker && ends_oddly && !shape.is_thread) || is_wiped || trace->end == END_LOOP)
        shape.plausible = false;
    selection_cut(&shape, trace);
    return shape;
}

struct address_range selection_own_stack(const struct selection *selection, size_t thread)
{
    const struct snapshot *snapshot = selection->snapshot;
    const struct target *target = selection->process->target;
    bool is_leader = snapshot->threads.items[thread].tid == target->identity.pid;
    // The kernel's random bytes are at the top of the first stack, and libc's record of any other
    // thread at the top of its own.
    uint64_t top =
        is_leader ? target_auxv(target, AT_RANDOM) : snapshot->threads.items[thread].thread_pointer;
    const struct mapping *mapping = maps_find(&snapshot->maps, top);
    return mapping ? (struct address_range){mapping->start, top} : (struct address_range){0};
}
