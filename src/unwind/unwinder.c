#include "unwind/unwinder.h"

#include "base/clock.h"
#include "base/text.h"
#include "unwind/calls.h"
#include "unwind/edges.h"
#include "unwind/infer.h"
#include "unwind/scan.h"
#include "unwind/step.h"

#define FRAMES_BETWEEN_CLOCKS 4096
#define MOST_FRAMES_WITH_REGISTERS 256
#define MOST_KEPT_REGISTERS 1000000
#define MOST_STACK_SWITCHES 256

struct unwinder *unwinder_new(const struct unwind_world *world)
{
    struct unwinder *unwinder = xcalloc(1, sizeof(*unwinder));
    unwinder->world = *world;
    unwinder->address_mask = return_address_mask(world->arch, world->maps);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    hash_map_free(&unwinder->sites[false]);
    hash_map_free(&unwinder->sites[true]);
    hash_map_free(&unwinder->calls);
    hash_map_free(&unwinder->exits);
    key_map_free(&unwinder->leaf_calls);
    vector_free(&unwinder->kept);
    arena_free(&unwinder->arena);
    free(unwinder);
}

static void reset(struct trace *trace)
{
    *trace = (struct trace){.frames = trace->frames, .end = END_NO_REGISTERS};
    trace->frames.count = 0;
}

void unwinder_keep_registers(struct unwinder *unwinder)
{
    unwinder->keeps_registers = true;
}

const struct registers *unwinder_registers(const struct unwinder *unwinder,
                                           const struct trace_frame *frame)
{
    return &unwinder->kept.items[frame->registers - 1];
}

static uint32_t keep_registers(struct unwinder *unwinder, const struct cursor *cursor,
                               const struct trace *trace)
{
    if (!unwinder->keeps_registers || trace->frames.count > MOST_FRAMES_WITH_REGISTERS ||
        unwinder->kept.count == MOST_KEPT_REGISTERS)
        return 0;
    vector_push(&unwinder->kept, cursor->registers);
    return (uint32_t)unwinder->kept.count;
}

static void add_frame(const struct walk *walk, const struct cursor *cursor, const struct site *site,
                      struct trace *trace)
{
    uint32_t registers = keep_registers(walk->unwinder, cursor, trace);
    vector_reserve(&trace->frames, trace->frames.count + 1);
    trace->frames.items[trace->frames.count++] = (struct trace_frame){
        .pc = cursor->registers.pc,
        .sp = cursor_sp(walk, cursor),
        .fp = register_known(&cursor->registers, walk->arch->fp)
                  ? cursor->registers.value[walk->arch->fp]
                  : 0,
        .registers = registers,
        .via = cursor->via,
        .exact_pc = cursor->exact_pc,
        .by_rule = walk->by_rule,
        .guessed = walk->lacked_register,
        .signal_frame =
            site->kind == SITE_SIGRETURN || (site->kind == SITE_RULE && site->rule.signal_frame),
    };
}

/* Whether a frame pointer was saved beside the return address that led to this caller. */
static bool is_chained(const struct walk *walk, const struct cursor *caller)
{
    uint64_t sp = cursor_sp(walk, caller), fp, next_return;
    return !walk->arch->call_pushes ||
           (walk_read_word(walk, sp - 2 * word_size(walk), &fp) && fp >= sp &&
            walk_read_word(walk, fp + word_size(walk), &next_return) &&
            maps_is_code(walk->unwinder->world.maps, next_return));
}

/*
 * A module's code gives a frame's exact size or none. Generated code needs its chain. Code that has
 * neither rules nor a chain, like musl's, is searched through with or without the frame pointer.
 */
static enum step step_without_rule(struct walk *walk, struct site *site, struct cursor *cursor)
{
    unsigned missing = walk->missing_register;
    bool is_lacking = walk->never_known >> (missing == NO_REGISTER ? walk->arch->fp : missing) & 1;
    uint64_t callee = cursor_address(cursor);
    const struct module *module = module_set_find(walk->unwinder->world.modules, callee);
    bool in_module = module;
    bool has_rule = site->kind == SITE_PLAIN || site->kind == SITE_RULE;
    // Without its file, nothing can show where a function's frames begin and end.
    walk->may_have_skipped |=
        !has_rule && module && (!module->file || (module->file->owned_image && module->inode));
    enum step status = step_by_inference(walk, site, missing, cursor);
    walk->by_rule = has_rule && status == STEP_DONE;
    if (status != STEP_NO_RULE) {
        walk->lacked_register |= is_lacking && !in_module;
        return status;
    }
    walk->knows_leafs_caller = false;
    status = step_by_scan(walk, site, missing, cursor);
    if (walk->knows_leafs_caller)
        return status;
    // A search that lands after a call to some other function has passed over that one's frame.
    walk->may_have_skipped |=
        status == STEP_DONE && !has_rule && in_module && !is_chained(walk, cursor) &&
        unwinder_call_before(walk->unwinder, cursor->registers.pc).kind == CALL_DIRECT &&
        edge_judge_caller(walk, cursor, callee) != EDGE_VERIFIED &&
        function_at(walk->unwinder, callee, &(struct symbol_match){0});
    walk->lacked_register |=
        is_lacking && (has_rule || !in_module || status != STEP_DONE || is_chained(walk, cursor));
    return status;
}

static enum step step(struct walk *walk, struct site *site, struct cursor *cursor)
{
    walk->never_known &= ~cursor->registers.valid;
    enum step status = site->kind == SITE_PLAIN ? step_plain(walk, site, cursor)
                                                : step_by_site(walk, site, cursor);
    walk->by_rule = true;
    if (status == STEP_LOST)
        walk->lacked_register |= walk->never_known >> walk->arch->fp & 1;
    if (status != STEP_NO_RULE || walk->request->rules_only)
        return status;
    return step_without_rule(walk, site, cursor);
}

/* A sample has nothing below sp. In an epilogue, what was saved there is back in its register. */
static struct site *without_popped_saves(struct walk *walk, struct site *site)
{
    if (site->kind != SITE_PLAIN || site->plain.base != walk->arch->sp)
        return site;
    struct site *copy = arena_copy(&walk->unwinder->arena, site, sizeof(*site));
    struct plain_rule *rule = &copy->plain;
    rule->saved_count = 0;
    for (unsigned i = 0; i < site->plain.saved_count; i++) {
        if (rule->cfa_offset + site->plain.saved_at[i] < 0)
            continue;
        rule->saved[rule->saved_count] = site->plain.saved[i];
        rule->saved_at[rule->saved_count++] = site->plain.saved_at[i];
    }
    return copy;
}

/* Beyond a sample the thread may have returned and called something else before we read on. */
static bool fits_sample(struct walk *walk, const struct site *callee_site,
                        const struct trace_frame *callee, struct cursor *caller)
{
    const struct span *window = &walk->request->window;
    if (!walk->request->is_sample || cursor_sp(walk, caller) - window->start <= window->size ||
        caller->exact_pc || !caller->registers.pc)
        return true;
    caller->via = VIA_INFERRED;
    return callee_site->source ||
           edge_judge_caller(walk, caller, trace_frame_address(callee)) != EDGE_WRONG;
}

static struct site *caller_site(struct walk *walk, struct site *callee, const struct cursor *cursor)
{
    uint64_t pc = cursor->registers.pc;
    if (cursor->exact_pc)
        return site_find(walk->unwinder, pc, true);
    if (callee->last_caller && callee->last_caller->pc == pc)
        return callee->last_caller;
    struct site *caller = site_find(walk->unwinder, pc, false);
    if (caller->kind != SITE_NOT_CODE && callee->kind != SITE_NOT_CODE)
        callee->last_caller = caller;
    return caller;
}

/* Whether there is a reason why the caller's sp is not above its callee's. */
static bool may_not_rise(const struct walk *walk, const struct trace_frame *callee,
                         const struct cursor *caller, bool may_be_leaf)
{
    uint64_t sp = cursor_sp(walk, caller);
    if (caller->switched_stack)
        return true;
    /* vfork holds its return address in a register, as a leaf does on some architectures. */
    if (sp == callee->sp)
        return (callee->exact_pc || may_be_leaf) && caller->registers.pc != callee->pc;
    /* Segmented stacks, whose CFI leads from one segment to another. */
    const struct maps *maps = walk->unwinder->world.maps;
    return maps_find(maps, sp) != maps_find(maps, callee->sp);
}

static enum stack_end end_of(const struct walk *walk, enum step status)
{
    if (status == STEP_OUTERMOST)
        return END_OUTERMOST;
    if (status == STEP_UNREADABLE)
        return END_UNREADABLE;
    return deadline_passed(walk->unwinder->world.deadline) ? END_DEADLINE : END_NO_RULE;
}

/* Where clone has CFI throughout, that is the parent's. */
static bool is_newborn(struct walk *walk, const struct cursor *cursor)
{
    const struct registers *registers = &cursor->registers;
    unsigned result = walk->arch->syscall_result_register;
    if (walk->request->is_in_place || !register_known(registers, result) ||
        registers->value[result])
        return false;
    uint8_t bytes[2 * CODE_CONTEXT];
    struct span code =
        code_around(walk->unwinder, registers->pc, CODE_CONTEXT, CODE_CONTEXT, bytes);
    return walk->arch->clone_position(code, registers->pc) == CLONE_EITHER_SIDE;
}

static enum stack_end walk_frames(struct walk *walk, struct cursor *cursor, struct trace *trace)
{
    size_t max_frames = walk->request->max_frames ? walk->request->max_frames : DEFAULT_MAX_FRAMES;
    struct site *site = site_find(walk->unwinder, cursor->registers.pc, cursor->exact_pc);
    add_frame(walk, cursor, site, trace);
    if (!register_known(&cursor->registers, walk->arch->sp))
        return END_NO_REGISTERS;
    if (is_newborn(walk, cursor))
        return END_OUTERMOST;
    if (walk->request->is_sample)
        site = without_popped_saves(walk, site);

    for (unsigned switches = 0; site->kind != SITE_ENTRY;) {
        enum step status = step(walk, site, cursor);
        if (status != STEP_DONE)
            return end_of(walk, status);
        const struct trace_frame *callee = vector_last(&trace->frames);
        if (cursor_sp(walk, cursor) <= callee->sp &&
            (!may_not_rise(walk, callee, cursor,
                           trace->frames.count == 1 || rule_is_frameless(&site->rule)) ||
             ++switches > MOST_STACK_SWITCHES))
            return END_LOOP;
        if (!fits_sample(walk, site, callee, cursor))
            return END_UNREADABLE;

        site = caller_site(walk, site, cursor);
        trace->zero_return = !cursor->registers.pc && !cursor->exact_pc;
        if (site->kind == SITE_ENTRY)
            break;
        if (trace->zero_return)
            return END_OUTERMOST;
        if (trace->frames.count >= max_frames)
            return END_FRAME_LIMIT;
        add_frame(walk, cursor, site, trace);
        if (trace->frames.count % FRAMES_BETWEEN_CLOCKS == 0 &&
            deadline_passed(walk->unwinder->world.deadline))
            return END_DEADLINE;
    }
    trace->entry_of = site->source;
    trace->entry_pc = site->pc;
    return END_OUTERMOST;
}

void unwind(struct unwinder *unwinder, const struct unwind_request *request, struct trace *trace)
{
    struct walk walk = {unwinder, unwinder->world.arch, request, .missing_register = NO_REGISTER};
    struct cursor cursor = request->start;
    walk.never_known = request->is_in_place ? ~cursor.registers.valid : 0;
    reset(trace);
    trace->end = walk_frames(&walk, &cursor, trace);
    if (walk.lost_frame && trace->end == END_OUTERMOST)
        trace->end = END_NO_REGISTERS;
    if (walk.may_have_skipped && trace->end == END_OUTERMOST && !request->rules_only)
        trace->end = END_UNCERTAIN;
    trace->lacks_registers = walk.lacked_register;
    trace->base = cursor_sp(&walk, &cursor);
}

/* Whether the kernel or the thread library made the stack: such a one never ends in a zero. */
static bool is_native_stack(const struct snapshot *snapshot, const struct thread *thread,
                            uint64_t sp)
{
    const struct mapping *mapping = maps_find(&snapshot->maps, sp);
    if (!mapping)
        return false;
    return same_string(mapping->path, "[stack]") ||
           mapping == maps_find(&snapshot->maps, snapshot->main_stack) ||
           (!thread->stack_truncated && thread->thread_pointer > sp &&
            thread->thread_pointer < mapping->end);
}

static bool unwind_outer_frames(struct unwinder *unwinder, struct span stack, struct trace *trace)
{
    struct unwind_request request = {.window = stack};
    struct walk walk = {unwinder, unwinder->world.arch, &request, .missing_register = NO_REGISTER};
    if (!find_outer_frame(&walk, &request.start))
        return false;
    unwind(unwinder, &request, trace);
    trace->end = END_OUTER_ONLY;
    return true;
}

void unwind_thread(struct unwinder *unwinder, struct snapshot *snapshot,
                   const struct thread *thread, struct trace *trace)
{
    if (!thread_has_registers(thread)) {
        if (unwind_outer_frames(unwinder, thread->stack, trace))
            return;
        reset(trace);
        trace->end = thread->capture == CAPTURE_NOT_REACHED ? END_DEADLINE : END_NO_REGISTERS;
        return;
    }
    struct unwind_request request = {
        .start = {thread->registers, .exact_pc = true, .via = VIA_REGISTERS},
        .stack = &snapshot->bytes.memory,
        .window = thread->stack,
        .is_in_place = thread->capture == CAPTURE_IN_PLACE,
        .is_sample = thread->capture == CAPTURE_SAMPLED,
    };
    unwind(unwinder, &request, trace);
    if (trace->zero_return && !trace->entry_of && is_native_stack(snapshot, thread, trace->base))
        trace->end = END_NO_RULE;
}
