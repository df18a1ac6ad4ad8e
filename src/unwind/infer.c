#include "unwind/infer.h"

#include "modules/libc.h"
#include "target/elf_image.h"
#include "unwind/calls.h"
#include "unwind/edges.h"
#include "unwind/link_register.h"
#include "unwind/shape.h"
#include "unwind/step.h"

#define CODE_BEFORE (4 * KIB)
#define CODE_AFTER (12 * KIB)
#define LONGEST_LOADER_START 192

struct analysed {
    bool tried;
    bool found;
    struct frame_shape shape;
};

/* What the code at a site says. The analyses run when first needed. */
struct inference {
    bool in_module;
    bool in_start_routine;
    enum clone_position clone;
    unsigned stub_depth;
    struct analysed from_entry;
    struct analysed from_return;
};

static bool in_start_routine(struct unwinder *unwinder, const struct module *module,
                             uint64_t address)
{
    Elf64_Ehdr header;
    uint8_t bytes[sizeof(header)];
    size_t size = unwinder_read_code(unwinder, module->start, bytes, sizeof(bytes));
    if (!elf_image_header((struct span){.bytes = bytes, .size = size}, &header) || !header.e_entry)
        return false;
    uint64_t entry = header.e_entry + module->bias;
    /* It goes on under a second label, to run the constructors. All else in the loader has CFI. */
    if (is_glibc_loader(module->path))
        return address - entry < LONGEST_LOADER_START;
    struct symbol_match function;
    return address - entry < unwinder->world.arch->longest_start_routine &&
           (!function_at(unwinder, address, &function) || function.address == entry);
}

static struct inference *inference_at(struct walk *walk, struct site *site,
                                      const struct cursor *cursor)
{
    struct unwinder *unwinder = walk->unwinder;
    if (site->inference)
        return site->inference;
    struct inference *inference = arena_alloc(&unwinder->arena, sizeof(*inference));
    const struct module *module = module_set_find(unwinder->world.modules, cursor_address(cursor));
    inference->in_module = module;
    if (module && site->kind == SITE_NO_RULE) {
        uint8_t bytes[2 * CODE_CONTEXT];
        struct span code = code_around(unwinder, site->pc, CODE_CONTEXT, CODE_CONTEXT, bytes);
        inference->clone = walk->arch->clone_position(code, site->pc);
        inference->stub_depth = cursor->exact_pc ? walk->arch->stub_depth(code, site->pc) : 0;
        inference->in_start_routine = in_start_routine(unwinder, module, cursor_address(cursor));
    }
    return site->inference = inference;
}

static const struct frame_shape *from_entry(struct walk *walk, struct site *site,
                                            const struct cursor *cursor)
{
    struct analysed *result = &inference_at(walk, site, cursor)->from_entry;
    if (!result->tried) {
        AUTO_FREE(uint8_t) buffer = NULL;
        struct span code = function_code(walk->unwinder, cursor_address(cursor), &buffer);
        result->found =
            shape_from_entry(walk->arch, code, site->pc, cursor->exact_pc, &result->shape);
        result->tried = true;
    }
    return result->found ? &result->shape : NULL;
}

static const struct frame_shape *from_return(struct walk *walk, struct site *site,
                                             const struct cursor *cursor)
{
    struct analysed *result = &inference_at(walk, site, cursor)->from_return;
    if (!result->tried) {
        AUTO_FREE(uint8_t) buffer = xmalloc(CODE_BEFORE + CODE_AFTER);
        struct span code = code_around(walk->unwinder, site->pc, CODE_BEFORE, CODE_AFTER, buffer);
        result->found =
            shape_from_return(walk->arch, code, site->pc, cursor->exact_pc, &result->shape);
        result->tried = true;
    }
    return result->found ? &result->shape : NULL;
}

/* Moves the cursor to a caller that was guessed, if the stack bears the guess out. */
static bool accept(struct walk *walk, const struct cursor *caller, struct cursor *cursor)
{
    bool may_have_no_frame = cursor->exact_pc && !walk->arch->call_pushes;
    if (cursor_sp(walk, caller) + may_have_no_frame <= cursor_sp(walk, cursor) ||
        !could_be_caller(walk, caller))
        return false;
    *cursor = *caller;
    return true;
}

/* shape may be NULL. */
static bool step_by_shape(struct walk *walk, const struct frame_shape *shape, struct cursor *cursor)
{
    struct saved_register saved[MAX_REGISTERS];
    struct unwind_rule rule;
    if (!shape || !shape_rule(walk->arch, shape, saved, &rule))
        return false;
    struct cursor caller = *cursor;
    return step_by_locations(walk, &rule, &caller) == STEP_DONE && accept(walk, &caller, cursor);
}

static bool step_by_depth(struct walk *walk, unsigned depth, struct cursor *cursor)
{
    struct frame_shape shape = {walk->arch->sp, (int32_t)depth};
    return depth && step_by_shape(walk, &shape, cursor);
}

enum step step_supposing(struct walk *walk, const struct site *site, unsigned missing,
                         uint64_t value, struct cursor *cursor)
{
    struct cursor caller = *cursor;
    register_set(&caller.registers, missing, value);
    enum step status = step_by_site(walk, site, &caller);
    caller.via = VIA_INFERRED;
    if (status == STEP_DONE)
        *cursor = caller;
    return status;
}

/* The shape from the entry, if it agrees with the rule. A cold part's start is no entry. */
static const struct frame_shape *shape_under_rule(struct walk *walk, struct site *site,
                                                  const struct cursor *cursor)
{
    const struct location *cfa = &site->rule.cfa;
    if (site->rule.kind != RULE_LOCATIONS || cfa->kind != LOCATION_REGISTER_PLUS ||
        cfa->base != walk->arch->fp)
        return NULL;
    const struct frame_shape *shape = from_entry(walk, site, cursor);
    return shape && shape->cfa_from_fp == cfa->offset ? shape : NULL;
}

static bool recover_frame_pointer(struct walk *walk, struct site *site, struct cursor *cursor)
{
    const struct frame_shape *shape = shape_under_rule(walk, site, cursor);
    if (!shape || shape->at_least)
        return false;
    uint64_t fp = cursor_sp(walk, cursor) + (uint64_t)(shape->cfa_offset - shape->cfa_from_fp);
    struct cursor caller = *cursor;
    return step_supposing(walk, site, walk->arch->fp, fp, &caller) == STEP_DONE &&
           accept(walk, &caller, cursor);
}

static bool step_by_chain(struct walk *walk, struct cursor *cursor)
{
    struct cursor caller = *cursor;
    /* A function that leaves the frame pointer alone would seem to be called by its grandparent. */
    return step_by_frame_pointer(walk, &caller) == STEP_DONE &&
           edge_judge_caller(walk, &caller, cursor_address(cursor)) != EDGE_WRONG &&
           accept(walk, &caller, cursor);
}

/* Without bounds the code may have been followed into another function, so the call is checked. */
static bool step_by_return(struct walk *walk, struct site *site, struct cursor *cursor)
{
    struct cursor caller = *cursor;
    if (!step_by_shape(walk, from_return(walk, site, cursor), &caller) ||
        edge_judge_caller(walk, &caller, cursor_address(cursor)) == EDGE_WRONG)
        return false;
    *cursor = caller;
    return true;
}

/* The frame of generated code that returns by adding to sp and popping fp; else NULL. */
static const struct frame_shape *fixed_generated_frame(struct walk *walk, struct site *site,
                                                       const struct cursor *cursor)
{
    if (inference_at(walk, site, cursor)->in_module)
        return NULL;
    const struct frame_shape *shape = from_return(walk, site, cursor);
    unsigned fp = walk->arch->fp;
    return shape && shape->base == walk->arch->sp && shape->saved >> fp & 1 &&
                   shape->saved_at[fp] == -2 * word_size(walk)
               ? shape
               : NULL;
}

static bool has_same_record(const struct walk *walk, const struct cursor *one,
                            const struct cursor *other)
{
    unsigned fp = walk->arch->fp;
    return one->registers.pc == other->registers.pc && register_known(&one->registers, fp) &&
           one->registers.value[fp] == other->registers.value[fp];
}

/* Generated code may keep no chain, so the code counts where it finds a nearer caller. */
static bool step_by_code_or_chain(struct walk *walk, struct site *site, struct cursor *cursor)
{
    struct cursor by_code = *cursor, by_chain = *cursor;
    bool has_code = step_by_shape(walk, from_entry(walk, site, cursor), &by_code) ||
                    step_by_return(walk, site, &by_code);
    /* An interpreted callee extends such a frame. The chain would pass over it, and over others. */
    if (!has_code && fixed_generated_frame(walk, site, cursor))
        return false;
    if (!has_code && step_by_link_register(walk, site, cursor))
        return true;
    bool has_chain = step_by_chain(walk, &by_chain);
    // A frame record need not be at the top of its frame, so the chain's sp may be too low.
    if (has_code && has_chain &&
        (cursor_sp(walk, &by_code) == cursor_sp(walk, &by_chain) ||
         (!walk->arch->call_pushes && has_same_record(walk, &by_code, &by_chain))))
        by_code.via = VIA_FRAME_POINTER;
    else if (has_chain && !site->inference->in_module)
        has_code &= cursor_sp(walk, &by_code) < cursor_sp(walk, &by_chain);
    if (has_code || has_chain)
        *cursor = has_code ? by_code : by_chain;
    return has_code || has_chain;
}

static bool is_newborn(const struct walk *walk, enum clone_position position,
                       const struct cursor *cursor)
{
    unsigned result = walk->arch->syscall_result_register;
    if (!cursor->exact_pc)
        return position == CLONE_CHILD_SIDE;
    return position != CLONE_ELSEWHERE && register_known(&cursor->registers, result) &&
           cursor->registers.value[result] == 0;
}

static enum step step_without_rule(struct walk *walk, struct site *site, struct cursor *cursor)
{
    const struct inference *inference = inference_at(walk, site, cursor);
    if (inference->in_start_routine || is_newborn(walk, inference->clone, cursor))
        return STEP_OUTERMOST;
    if (step_by_depth(walk, inference->stub_depth, cursor) ||
        step_by_code_or_chain(walk, site, cursor))
        return STEP_DONE;
    return inference->clone == CLONE_ELSEWHERE ? STEP_NO_RULE : STEP_OUTERMOST;
}

enum step step_by_inference(struct walk *walk, struct site *site, unsigned missing,
                            struct cursor *cursor)
{
    if (site->kind == SITE_NO_RULE)
        return step_without_rule(walk, site, cursor);
    /* A call through a bad pointer has left its return address, and done nothing else. */
    bool stepped =
        site->kind == SITE_NOT_CODE
            ? cursor->exact_pc && (step_by_depth(walk, walk->arch->call_pushes, cursor) ||
                                   step_by_link_register(walk, site, cursor))
            : missing == walk->arch->fp && recover_frame_pointer(walk, site, cursor);
    return stepped ? STEP_DONE : STEP_NO_RULE;
}

uint64_t least_frame_size(struct walk *walk, struct site *site, const struct cursor *cursor)
{
    // A frame record may lie at the very bottom of its frame.
    if (!walk->arch->call_pushes)
        return 0;
    const struct frame_shape *generated =
        site->kind == SITE_NO_RULE ? fixed_generated_frame(walk, site, cursor) : NULL;
    if (generated)
        return (uint64_t)generated->cfa_offset;
    const struct frame_shape *shape = site->kind == SITE_NO_RULE
                                          ? from_entry(walk, site, cursor)
                                          : shape_under_rule(walk, site, cursor);
    return shape && shape->at_least ? (uint64_t)shape->cfa_offset : walk->arch->call_pushes;
}

bool frame_size_is_possible(struct walk *walk, struct site *site, const struct cursor *cursor,
                            uint64_t size)
{
    const struct frame_shape *shape =
        site->kind == SITE_PLAIN ? shape_under_rule(walk, site, cursor) : NULL;
    return !shape || shape->at_least || size == (uint64_t)shape->cfa_offset;
}
