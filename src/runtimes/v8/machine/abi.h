/* What differs between V8's architectures. From src/codegen/ARCH/register-ARCH.h. */
#pragma once

#include "arch/arch.h"

struct v8_abi {
    unsigned bytecode_register, offset_register; /* the interpreter's */
};

extern const struct v8_abi v8_abi_x86_64, v8_abi_aarch64;

/* NULL for any other architecture. */
static inline const struct v8_abi *v8_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &v8_abi_x86_64, &v8_abi_aarch64);
}
