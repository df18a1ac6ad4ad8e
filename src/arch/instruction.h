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

struct instruction {
    unsigned length;
    enum flow flow;
    uint64_t target;
    uint64_t referenced; /* the data that it addresses relative to the pc, or 0 */
    enum stack_effect effect;
    unsigned operand; /* a callee-saved register, or NO_REGISTER */
    int32_t amount;
    uint32_t written; /* the callee-saved registers that it changes, apart from the effect */
};
