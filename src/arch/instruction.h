/* A machine instruction, reduced to what it does to the flow of control and to the stack. */
#pragma once

#include "base/macros.h"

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
    EFFECT_PUSH,       /* of `operand` */
    EFFECT_POP,        /* into `operand` */
    EFFECT_SP_ADD,     /* sp += amount */
    EFFECT_SP_FROM_FP, /* sp = fp + amount */
    EFFECT_FP_FROM_SP, /* fp = sp + amount */
    EFFECT_LEAVE,      /* sp = fp, and then fp is popped */
    EFFECT_SP_UNKNOWN, /* alloca, alignment, or a switch of stacks */
};

#define NO_REGISTER UINT32_MAX

/* How whole words move among registers and memory. `place` is the register `base` plus `amount`. */
enum move_kind {
    MOVE_NONE,
    MOVE_VALUE,   /* reg = place */
    MOVE_LOAD,    /* reg = *place */
    MOVE_STORE,   /* *place = reg */
    MOVE_ATOMIC,  /* *place changes under a lock */
    MOVE_COMPARE, /* the same, if it has the expected value */
};

struct move {
    enum move_kind kind;
    unsigned reg;
    unsigned base; /* with NO_REGISTER the amount is the whole place, or 0 if that is not known */
    int64_t amount;
};

/* The same for numbers of one or two bytes, which are at the register `base` plus `offset`. */
struct small_move {
    enum { SMALL_NONE, SMALL_VALUE, SMALL_READ, SMALL_STORE } kind;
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
    unsigned operand; /* a callee-saved register, or NO_REGISTER */
    int32_t amount;
    struct move move;        /* only on x86-64 */
    struct small_move small; /* only on x86-64 */
    uint32_t clobbered; /* only on x86-64: all registers that it changes, apart from the effect */
    uint32_t written;   /* the callee-saved registers that it changes, apart from the effect */
};
