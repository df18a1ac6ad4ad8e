#include "unwind/link_register.h"

#include "unwind/calls.h"
#include "unwind/edges.h"

#define LOOKED_AHEAD KIB

/* The sp of a frame at this site whose record is at `record`. */
static bool sp_at_record(const struct arch *arch, const struct site *site, uint64_t record,
                         uint64_t *sp)
{
    const struct plain_rule *rule = &site->plain;
    // A runtime's frames may save the frame pointer without setting it.
    if (site->kind != SITE_PLAIN || site->source || rule->base != arch->sp)
        return false;
    for (unsigned i = 0; i < rule->saved_count; i++) {
        if (rule->saved[i] == arch->fp) {
            *sp = record - (uint64_t)rule->saved_at[i] - (uint64_t)rule->cfa_offset;
            return true;
        }
    }
    return false;
}

void settle_sp(struct walk *walk, struct cursor *caller)
{
    const struct arch *arch = walk->arch;
    uint64_t sp;
    if (register_known(&caller->registers, arch->fp) &&
        sp_at_record(arch, site_find(walk->unwinder, caller->registers.pc, false),
                     caller->registers.value[arch->fp], &sp) &&
        sp >= cursor_sp(walk, caller))
        register_set(&caller->registers, arch->sp, sp);
}

/* Whether the code ahead overwrites the link register before it has any use for it. */
static bool is_overwritten_next(struct walk *walk, uint64_t pc)
{
    const struct arch *arch = walk->arch;
    unsigned link = arch->return_address_column;
    uint8_t bytes[2 * LOOKED_AHEAD];
    struct span code = code_around(walk->unwinder, pc, LOOKED_AHEAD, LOOKED_AHEAD, bytes);
    struct instruction next;
    for (size_t steps = 0; steps < LOOKED_AHEAD && arch->decode(code, pc, &next); steps++) {
        if (next.clobbered >> link & 1)
            return true;
        if (move_stores(next.move, link, &(int64_t){0}) || next.effect == EFFECT_FP_FROM_SP ||
            next.flow > FLOW_JUMP)
            return false;
        pc = next.flow == FLOW_JUMP ? next.target : pc + next.length;
    }
    return false;
}

/* Whether the code runs straight from that return address to pc. */
static bool follows(struct walk *walk, uint64_t return_address, uint64_t pc)
{
    uint8_t bytes[LOOKED_AHEAD];
    struct span code = code_around(walk->unwinder, pc, sizeof(bytes), 0, bytes);
    struct instruction next;
    while (walk->arch->decode(code, return_address, &next) &&
           (next.flow == FLOW_NEXT || next.flow == FLOW_BRANCH))
        return_address += next.length;
    return return_address == pc;
}

bool step_by_link_register(struct walk *walk, const struct site *site, struct cursor *cursor)
{
    const struct arch *arch = walk->arch;
    const struct registers *registers = &cursor->registers;
    if (!register_known(registers, arch->return_address_column))
        return false;
    struct cursor caller = {*registers, .via = VIA_INFERRED};
    caller.registers.pc = walk_return_address(walk, registers->value[arch->return_address_column]);
    caller.registers.valid &= 1U << arch->sp | 1U << arch->fp;
    if (!could_be_caller(walk, &caller))
        return false;

    if (site->kind != SITE_NOT_CODE) {
        uint64_t saved;
        struct symbol_match function;
        bool is_saved =
            register_known(registers, arch->fp) &&
            walk_read_word(walk, registers->value[arch->fp] + word_size(walk), &saved) &&
            walk_return_address(walk, saved) == caller.registers.pc;
        /* After a call of its own, the register points into the function itself. */
        bool is_spent = function_at(walk->unwinder, registers->pc, &function) &&
                        (caller.registers.pc - function.address <= function.size ||
                         edge_judge_caller(walk, &caller, registers->pc) == EDGE_WRONG);
        if (is_saved || is_spent || follows(walk, caller.registers.pc, registers->pc) ||
            is_overwritten_next(walk, registers->pc))
            return false;
    }
    settle_sp(walk, &caller);
    *cursor = caller;
    return true;
}

/* The return address of a function's last call to the leaf, or 0. Counts up to two ways there. */
static uint64_t calls_to_leaf(struct unwinder *unwinder, uint64_t function, uint64_t leaf,
                              unsigned *count)
{
    struct key key = KEY(function, leaf);
    if (!key_map_find(&unwinder->leaf_calls, key)) {
        AUTO_FREE(uint8_t) buffer = NULL;
        struct span code = function_code(unwinder, function, &buffer);
        struct instruction next;
        uint64_t last = 0, ways = 0;
        for (uint64_t at = code.start; unwinder->world.arch->decode(code, at, &next);
             at += next.length) {
            bool calls = next.flow == FLOW_CALL &&
                         edge_judge(unwinder, at + next.length, leaf) == EDGE_VERIFIED;
            last = calls ? at + next.length : last;
            // After a tail call, the record would be another function's.
            ways += calls || (next.flow == FLOW_JUMP && next.target - code.start >= code.size);
        }
        // An instruction's address has two spare bits.
        key_map_put(&unwinder->leaf_calls, key, last | MIN(ways, 2));
    }
    uint64_t packed = *key_map_find(&unwinder->leaf_calls, key);
    *count = packed % 4;
    return packed - *count;
}

enum leafs_caller find_leafs_caller(struct walk *walk, const struct cursor *leaf, uint64_t record,
                                    struct cursor *outer)
{
    const struct arch *arch = walk->arch;
    struct call_site call = unwinder_call_before(walk->unwinder, outer->registers.pc);
    unsigned ways;
    uint64_t sp, pc = call.kind == CALL_DIRECT
                          ? calls_to_leaf(walk->unwinder, call.target, leaf->registers.pc, &ways)
                          : 0;
    if (!pc)
        return CALLER_UNKNOWN;
    const struct site *own = site_find(walk->unwinder, leaf->registers.pc, true);
    const struct location *cfa = &own->rule.cfa;
    bool has_size =
        own->kind == SITE_RULE && cfa->kind == LOCATION_REGISTER_PLUS && cfa->base == arch->sp;
    uint64_t leafs_top = cursor_sp(walk, leaf) + (has_size ? (uint64_t)cfa->offset : 0);
    *outer = (struct cursor){.registers.pc = pc, .via = VIA_INFERRED};
    register_set(&outer->registers, arch->sp, leafs_top);
    register_set(&outer->registers, arch->fp, record);
    settle_sp(walk, outer);
    return ways == 1 && has_size &&
                   sp_at_record(arch, site_find(walk->unwinder, pc, false), record, &sp) &&
                   sp == leafs_top
               ? CALLER_CERTAIN
               : CALLER_LIKELY;
}
