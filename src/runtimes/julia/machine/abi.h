/* How a task's context is saved: it is the C library's jmp_buf. */
#pragma once

#include "arch/arch.h"

struct julia_abi {
    /* The registers that it starts with, a word each. The pc follows them. */
    const unsigned *saved;
    size_t saved_count;
    /* glibc encrypts the pc, sp and the frame pointer; musl does not. */
    unsigned guard_from_thread_pointer, rotation;
};

extern const struct julia_abi julia_abi_x86_64;

/* NULL for any other architecture. */
static inline const struct julia_abi *julia_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &julia_abi_x86_64, NULL);
}
