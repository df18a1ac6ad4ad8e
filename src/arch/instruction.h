/* A machine instruction, reduced to what it does to the flow of control and to the stack. */
#pragma once

#include "arch/registers.h"

enum flow {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_BRANCH,    /* to the target, or else on */
    FLOW_JUMP,      /* to the target */
    FLOW_JUMP_SLOT, /* to the address that is stored at the target */
    FLOW_JUMP_INDIRECT,
    FLOW_RETURN,
    FLOW_TRAP,
};

enum stack_effect {
    EFFECT_NONE,
    EFFECT_SP_ADD,     /* sp += amount */
    EFFECT_SP_FROM_FP, /* sp = fp + amount */
    EFFECT_FP_FROM_SP, /* fp = sp + amount */
    EFFECT_SP_UNKNOWN, /* alloca, alignment, or a switch of stacks */
};

#define NO_REGISTER UINT32_MAX

/*
 * How whole words move among registers and memory. `place` is the register `base`, as it was before
 * the instruction, plus `amount`.
 */
enum move_kind {
    MOVE_NONE,
    MOVE_VALUE,   /* reg = place */
    MOVE_LOAD,    /* reg = *place */
    MOVE_STORE,   /* *place = reg */
    MOVE_ATOMIC,  /* *place changes under a lock */
    MOVE_COMPARE, /* the same, if it has the expected value */
    MOVE_OTHER,   /* *place is read or written, but not from or to one whole register */
};

struct move {
    enum move_kind kind;
    unsigned reg;
    unsigned base; /* with NO_REGISTER the amount is the whole place, or 0 if that is not known */
    int64_t amount;
    bool has_second; /* another register is loaded or stored, at the next word */
    unsigned second;
};

/* The same for numbers of one or two bytes, which are at the register `base` plus `offset`. */
struct small_move {
    enum { SMALL_NONE, SMALL_VALUE, SMALL_AND, SMALL_READ, SMALL_STORE } kind;
    unsigned size, base;
    int32_t offset;
    unsigned reg; /* that gets the value or is stored; with NO_REGISTER the value is stored */
    int32_t value;
};

struct instruction {
    unsigned length;
    enum flow flow;
    uint64_t target;
    uint64_t referenced; /* the data that it addresses relative to the pc, or 0 */
    enum stack_effect effect;
    int32_t amount;
    struct move move;
    struct small_move small;
    uint32_t clobbered; /* all registers but sp that it changes */
};

/* Where an address takes two instructions, the first gives a multiple of this. */
#define INSTRUCTION_PAGE 4096

/*
 * The data that an instruction addresses relative to the pc, or 0. Call it on each instruction in
 * turn: `pages`, at first all zeros, keeps the registers that hold the first half of an address.
 */
uint64_t instruction_reference(struct registers *pages, const struct instruction *instruction);

/* Whether it stores that register, and if so how far from its base. */
static inline bool move_stores(struct move move, unsigned number, int64_t *offset)
{
    bool is_second = move.has_second && move.second == number;
    *offset = move.amount + (is_second ? (int64_t)sizeof(uint64_t) : 0);
    return move.kind == MOVE_STORE && (move.reg == number || is_second);
}
