/*
 * The unused parts of a frame hold return addresses of calls that ended long ago. Such a stale
 * frame gives itself away further out: its chain joins the live frames at a call that went
 * somewhere else.
 */
#include "unwind/scan.h"

#include "base/clock.h"
#include "unwind/calls.h"
#include "unwind/edges.h"
#include "unwind/infer.h"
#include "unwind/link_register.h"
#include "unwind/step.h"

#define MOST_WORDS_A_STACK (4 * MIB)
#define TRIAL_FRAMES 48
#define WORDS_A_TRIAL_FRAME 8
/* How far past a caller that is only possible one that is verified is sought. */
#define LOOKAHEAD (256 * KIB)

struct scan {
    struct walk *walk;
    struct site *site;
    unsigned missing;
    const struct cursor *callee;
    struct symbol_match function; /* the callee's; size 0 if unknown */
};

/* In rising order of trust. */
enum verdict {
    VERDICT_STALE,
    VERDICT_OPEN,    /* nothing against it, but the trial did not get far */
    VERDICT_SOUND,   /* the trial reached the stack's base, or went on long enough */
    VERDICT_NEAREST, /* a later call to the same function would prove nothing, as in recursion */
    VERDICT_VERIFIED,
};

/* Supposes that the return address is in `slot`. */
static bool step_to_slot(const struct scan *scan, uint64_t slot, struct cursor *caller)
{
    struct walk *walk = scan->walk;
    uint64_t word;
    if (!walk_read_word(walk, slot, &word) || !maps_is_code(walk->unwinder->world.maps, word))
        return false;
    *caller = (struct cursor){.registers.pc = word, .via = VIA_INFERRED};
    register_set(&caller->registers, walk->arch->sp, slot + word_size(walk));
    /* Generated code saves the frame pointer first, whether it keeps a chain or not. */
    if (!module_set_find(walk->unwinder->world.modules, cursor_address(scan->callee)) &&
        slot > cursor_sp(walk, scan->callee) && walk_read_word(walk, slot - word_size(walk), &word))
        register_set(&caller->registers, walk->arch->fp, word);
    return could_be_caller(walk, caller);
}

static bool lacks_link_register(const struct scan *scan)
{
    return scan->missing == scan->walk->arch->return_address_column;
}

/* Supposes that a frame record is at `record`: the callee's, or for a leaf its caller's. */
static bool step_to_record(const struct scan *scan, uint64_t record, struct cursor *caller)
{
    struct walk *walk = scan->walk;
    *caller = *scan->callee;
    register_set(&caller->registers, walk->arch->fp, record);
    if (step_by_frame_pointer(walk, caller) != STEP_DONE || !could_be_caller(walk, caller))
        return false;
    caller->via = VIA_INFERRED;
    uint64_t next_record = caller->registers.value[walk->arch->fp];
    return !next_record || next_record > record;
}

static bool candidate_at(const struct scan *scan, uint64_t address, struct cursor *caller)
{
    struct walk *walk = scan->walk;
    if (scan->site->kind == SITE_NO_RULE && walk->arch->call_pushes)
        return step_to_slot(scan, address, caller);
    if (scan->site->kind == SITE_NO_RULE || lacks_link_register(scan))
        return step_to_record(scan, address, caller);
    *caller = *scan->callee;
    return step_supposing(walk, scan->site, scan->missing, address, caller) == STEP_DONE &&
           cursor_sp(walk, caller) > address && could_be_caller(walk, caller);
}

static enum verdict try_unwinding(const struct scan *scan, struct cursor cursor)
{
    struct walk *walk = scan->walk;
    bool recurses = false;
    for (unsigned i = 0; i < TRIAL_FRAMES; i++) {
        walk->scanned += WORDS_A_TRIAL_FRAME;
        uint64_t address = cursor_address(&cursor), sp = cursor_sp(walk, &cursor);
        recurses |= address - scan->function.address < scan->function.size;
        struct site *site = site_find(walk->unwinder, cursor.registers.pc, cursor.exact_pc);
        struct cursor callee = cursor;
        enum step status = step_by_site(walk, site, &cursor);
        if (status == STEP_NO_RULE)
            status = step_by_inference(walk, site, walk->missing_register, &cursor);
        if (status == STEP_OUTERMOST)
            break;
        if (status == STEP_NO_RULE || status == STEP_LOST)
            return recurses ? VERDICT_NEAREST : VERDICT_OPEN;
        if (status == STEP_UNREADABLE)
            return VERDICT_STALE;
        if (cursor.switched_stack)
            continue;
        /* A runtime's own step may pass over frames, so only its result's place is checked. */
        if (cursor_sp(walk, &cursor) < sp + !callee.exact_pc ||
            !frame_size_is_possible(walk, site, &callee, cursor_sp(walk, &cursor) - sp) ||
            (!site->source && edge_judge_caller(walk, &cursor, address) == EDGE_WRONG))
            return VERDICT_STALE;
    }
    return recurses ? VERDICT_NEAREST : VERDICT_SOUND;
}

/* The record names the caller's caller, so the call that it follows says nothing of the leaf. */
static enum verdict judge_for_leaf(const struct scan *scan, uint64_t record, struct cursor *caller)
{
    if (try_unwinding(scan, *caller) == VERDICT_STALE)
        return VERDICT_STALE;
    enum leafs_caller found = find_leafs_caller(scan->walk, scan->callee, record, caller);
    scan->walk->knows_leafs_caller = found == CALLER_CERTAIN;
    return found == CALLER_UNKNOWN ? VERDICT_NEAREST : VERDICT_VERIFIED;
}

static enum verdict judge(const struct scan *scan, const struct cursor *caller)
{
    enum edge edge = edge_judge_caller(scan->walk, caller, cursor_address(scan->callee));
    /* Nothing bounds a frame whose rule needs another register than the frame pointer. */
    bool needs_proof = scan->site->kind != SITE_NO_RULE && scan->missing != scan->walk->arch->fp;
    if (edge == EDGE_WRONG || (needs_proof && edge != EDGE_VERIFIED))
        return VERDICT_STALE;
    enum verdict verdict = try_unwinding(scan, *caller);
    return verdict != VERDICT_STALE && edge == EDGE_VERIFIED ? VERDICT_VERIFIED : verdict;
}

static uint64_t first_candidate(const struct scan *scan)
{
    struct walk *walk = scan->walk;
    uint64_t sp = cursor_sp(walk, scan->callee);
    uint64_t size = least_frame_size(walk, scan->site, scan->callee);
    /* The candidate is the return address's slot, or the frame pointer's just below it. */
    uint64_t below_cfa = scan->site->kind == SITE_NO_RULE ? word_size(walk) : 2 * word_size(walk);
    return align_up(sp + size - MIN(size, below_cfa), word_size(walk));
}

enum step step_by_scan(struct walk *walk, struct site *site, unsigned missing,
                       struct cursor *cursor)
{
    bool lacks_register = (site->kind == SITE_PLAIN || site->kind == SITE_RULE) &&
                          missing != NO_REGISTER && missing != walk->arch->sp;
    if (site->kind != SITE_NO_RULE && !lacks_register)
        return STEP_NO_RULE;
    struct scan scan = {walk, site, missing, cursor};
    if (!function_at(walk->unwinder, cursor_address(cursor), &scan.function))
        scan.function.size = 0;

    /* The nearest that holds up wins, unless a call to this very function is found further out. */
    struct cursor best, caller;
    bool found = false;
    uint64_t word, end = UINT64_MAX;
    for (uint64_t address = first_candidate(&scan);
         address < end && walk->scanned++ < MOST_WORDS_A_STACK &&
         walk_read_word(walk, address, &word);
         address += word_size(walk)) {
        if (!candidate_at(&scan, address, &caller))
            continue;
        if (deadline_passed(walk->unwinder->world.deadline))
            return STEP_NO_RULE;
        enum verdict verdict = lacks_link_register(&scan) ? judge_for_leaf(&scan, address, &caller)
                                                          : judge(&scan, &caller);
        walk->lost_frame |= lacks_link_register(&scan) && verdict == VERDICT_NEAREST;
        if (verdict == VERDICT_STALE || (found && verdict != VERDICT_VERIFIED))
            continue;
        best = caller;
        found = true;
        end = verdict >= VERDICT_NEAREST || !scan.function.size ? 0 : address + LOOKAHEAD;
    }
    if (found)
        *cursor = best;
    return found ? STEP_DONE : STEP_NO_RULE;
}

/* One direct call at least must vouch for the chain. */
static bool reaches_start(struct walk *walk, struct cursor cursor)
{
    for (bool is_verified = false; walk->scanned++ < MOST_WORDS_A_STACK;) {
        struct cursor callee = cursor;
        struct site *site = site_find(walk->unwinder, cursor.registers.pc, cursor.exact_pc);
        enum step status = step_by_site(walk, site, &cursor);
        if (status == STEP_NO_RULE && site->kind != SITE_NO_RULE)
            status = step_by_inference(walk, site, walk->missing_register, &cursor);
        if (status != STEP_DONE)
            return status == STEP_OUTERMOST && is_verified;
        enum edge edge = edge_judge_caller(walk, &cursor, cursor_address(&callee));
        if (edge == EDGE_WRONG || cursor_sp(walk, &cursor) <= cursor_sp(walk, &callee))
            return false;
        is_verified |= edge == EDGE_VERIFIED;
    }
    return false;
}

bool find_outer_frame(struct walk *walk, struct cursor *cursor)
{
    const struct span *stack = &walk->request->window;
    struct scan scan = {walk, .callee = &(struct cursor){.via = VIA_INFERRED}};
    for (uint64_t slot = stack->start; slot - stack->start < stack->size; slot += word_size(walk))
        if ((walk->arch->call_pushes ? step_to_slot : step_to_record)(&scan, slot, cursor) &&
            reaches_start(walk, *cursor))
            return true;
    return false;
}
