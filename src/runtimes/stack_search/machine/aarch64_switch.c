#include "runtimes/stack_search/machine/aarch64_switch.h"

#include "arch/aarch64.h"
#include "runtimes/stack_search/machine/symbolic.h"

#define WORD 8

static unsigned target_register(struct span code, uint64_t address)
{
    return aarch64_word_at(code, address) >> 5 & 31;
}

static bool leaves(const struct instruction *instruction)
{
    return instruction->flow == FLOW_RETURN || instruction->flow == FLOW_JUMP_INDIRECT;
}

/* A branch is an error check, and is not taken. */
static bool execute(struct symbolic_run *run, const struct instruction *instruction)
{
    struct move move = instruction->move;
    struct symbolic place = move.kind == MOVE_NONE || move.base == NO_REGISTER
                                ? UNKNOWN_VALUE
                                : symbolic_plus(run->in[move.base], move.amount);
    if (move.kind == MOVE_STORE)
        symbolic_store(run, place, run->in[move.reg]);
    if (move.kind == MOVE_STORE && move.has_second)
        symbolic_store(run, symbolic_plus(place, WORD), run->in[move.second]);
    for (uint32_t left = instruction->clobbered; left; left &= left - 1)
        run->in[__builtin_ctz(left)] = UNKNOWN_VALUE;
    if (move.kind == MOVE_VALUE)
        return symbolic_assign(run, move.reg, place);
    if (instruction->effect == EFFECT_SP_ADD)
        run->in[AARCH64_SP].offset += instruction->amount;
    return instruction->effect != EFFECT_SP_UNKNOWN &&
           (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH);
}

/* A routine like longjmp: it loads all that a call preserves from its first argument, and jumps. */
static bool decode_jump(struct span code, struct switch_routine *routine)
{
    enum { LONGEST_JUMP = 40 * AARCH64_INSTRUCTION };
    int64_t offset[MAX_REGISTERS] = {0};
    uint32_t loaded = 0;
    struct instruction next;
    uint64_t at = code.start;
    for (; aarch64_decode(code, at, &next) && !leaves(&next); at += next.length) {
        struct move move = next.move;
        bool is_copy = move.kind == MOVE_VALUE && !move.amount && move.base != NO_REGISTER &&
                       loaded >> move.base & 1;
        if (next.flow > FLOW_NEXT || move.kind == MOVE_STORE || at - code.start > LONGEST_JUMP)
            return false;
        loaded &= ~next.clobbered;
        if (!is_copy && (move.kind != MOVE_LOAD || move.base != AARCH64_X0))
            continue;
        offset[move.reg] = is_copy ? offset[move.base] : move.amount;
        loaded |= 1U << move.reg;
        if (move.has_second) {
            offset[move.second] = move.amount + WORD;
            loaded |= 1U << move.second;
        }
    }
    unsigned pc = target_register(code, at);
    if (!leaves(&next) || (arch_aarch64.callee_saved | 1U << AARCH64_SP | 1U << pc) & ~loaded)
        return false;
    struct context_layout layout = {
        CONTEXT_JUMPED, .pc = {PLACE_RECORD, (int32_t)(offset[pc] - offset[AARCH64_SP])}};
    for (unsigned number = AARCH64_X19; number <= AARCH64_FP; number++)
        layout.saved[number] =
            (struct saved_place){PLACE_RECORD, (int32_t)(offset[number] - offset[AARCH64_SP])};
    *routine = (struct switch_routine){code.start, FAMILY_SETJMP, layout};
    return true;
}

bool aarch64_decode_switch(struct span code, struct switch_routine *routine)
{
    if (decode_jump(code, routine))
        return true;
    struct symbolic_run run;
    symbolic_start(&run, &arch_aarch64);
    struct instruction next;
    uint64_t at = code.start;
    for (routine->step_count = 0;; at += next.length) {
        if (!symbolic_note_step(&run, at - code.start, routine) || !aarch64_decode(code, at, &next))
            return false;
        if (leaves(&next))
            break;
        if (!execute(&run, &next))
            return false;
    }
    routine->start = code.start;
    routine->size = at + next.length - code.start;
    routine->calls_on_top = run.in[target_register(code, at)].origin < ORIGIN_RETURN_ADDRESS;
    if (!symbolic_describe(&run, &routine->layout))
        return false;
    // Boost's and Ruby's save the same in the same places, and differ only in this.
    if (!routine->layout.slot_in_record)
        routine->family = symbolic_stores_sp(&run) ? FAMILY_ON_STACK : FAMILY_FCONTEXT;
    return true;
}
