/* A task's integer registers by DWARF number. A fiber or a thread read in place has only some. */
#pragma once

#include "base/macros.h"

#define MAX_REGISTERS 32

struct registers {
    uint64_t pc;
    uint32_t valid; /* bit n: value[n] is known */
    uint64_t value[MAX_REGISTERS];
};

enum x86_64_register {
    X86_64_RAX,
    X86_64_RDX,
    X86_64_RCX,
    X86_64_RBX,
    X86_64_RSI,
    X86_64_RDI,
    X86_64_RBP,
    X86_64_RSP,
    X86_64_R8,
    X86_64_R9,
    X86_64_R10,
    X86_64_R11,
    X86_64_R12,
    X86_64_R13,
    X86_64_R14,
    X86_64_R15,
    X86_64_RIP,
};

enum aarch64_register {
    AARCH64_X0,
    AARCH64_X19 = 19,
    AARCH64_FP = 29,
    AARCH64_LR,
    AARCH64_SP,
    AARCH64_PC,
};

static inline bool register_known(const struct registers *registers, unsigned number)
{
    return number < MAX_REGISTERS && (registers->valid >> number & 1);
}

static inline bool registers_hold(const struct registers *registers, uint64_t value)
{
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (register_known(registers, i) && registers->value[i] == value)
            return true;
    return false;
}

static inline void register_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->valid |= 1U << number;
}

static inline void register_forget(struct registers *registers, unsigned number)
{
    registers->valid &= ~(1U << number);
}
