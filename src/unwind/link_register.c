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
        if (is_saved || is_spent || is_overwritten_next(walk, registers->pc))
            return false;
    }
    settle_sp(walk, &caller);
    *cursor = caller;
    return true;
}

bool find_leafs_caller(struct walk *walk, const struct cursor *leaf, uint64_t record,
                       struct cursor *outer)
{
    const struct arch *arch = walk->arch;
    struct call_site call = unwinder_call_before(walk->unwinder, outer->registers.pc);
    if (call.kind != CALL_DIRECT)
        return false;
    AUTO_FREE(uint8_t) buffer = NULL;
    struct span code = function_code(walk->unwinder, call.target, &buffer);
    struct instruction instruction;
    for (uint64_t at = code.start; arch->decode(code, at, &instruction); at += instruction.length) {
        uint64_t after = at + instruction.length;
        if (instruction.flow != FLOW_CALL ||
            edge_judge(walk->unwinder, after, leaf->registers.pc) != EDGE_VERIFIED)
            continue;
        *outer = (struct cursor){.registers.pc = after, .via = VIA_INFERRED};
        register_set(&outer->registers, arch->sp, cursor_sp(walk, leaf));
        register_set(&outer->registers, arch->fp, record);
        settle_sp(walk, outer);
        return true;
    }
    return false;
}
