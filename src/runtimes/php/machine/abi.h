/* The registers in which PHP's interpreter keeps its place. From Zend/zend_execute.c. */
#pragma once

#include "arch/arch.h"

struct php_abi {
    unsigned frame_register, instruction_register;
};

extern const struct php_abi php_abi_x86_64, php_abi_aarch64;

/* NULL for any other architecture. */
static inline const struct php_abi *php_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &php_abi_x86_64, &php_abi_aarch64);
}
