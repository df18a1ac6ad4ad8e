/* The frame that YJIT's entry makes. From yjit/src/codegen.rs and yjit/src/backend. */
#pragma once

#include "arch/arch.h"
#include "snapshot/memory.h"

struct ruby_abi {
    /*
     * Turns the registers of compiled code into its caller's. The frame may have one of several
     * sizes, so attempts count from 0. False when there are no more.
     */
    bool (*leave_frame)(struct memory *stack, unsigned attempt, struct registers *registers);
};

extern const struct ruby_abi ruby_abi_x86_64, ruby_abi_aarch64;

/* NULL for any other architecture. */
static inline const struct ruby_abi *ruby_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &ruby_abi_x86_64, &ruby_abi_aarch64);
}
