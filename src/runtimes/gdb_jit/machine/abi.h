/* The relocations that a JIT leaves in an object's debug sections. */
#pragma once

#include "arch/arch.h"

#include <elf.h>

#define MOST_RELOCATION_TYPES 8

struct jit_abi {
    /* The rows that are left out are those of "none", which is 0 everywhere. */
    struct relocation_type {
        uint16_t type;
        uint8_t size; /* 0: it says nothing about code */
        bool relative;
    } relocations[MOST_RELOCATION_TYPES];
};

extern const struct jit_abi jit_abi_x86_64, jit_abi_aarch64;

/* NULL for any other architecture. */
static inline const struct jit_abi *jit_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &jit_abi_x86_64, &jit_abi_aarch64);
}
