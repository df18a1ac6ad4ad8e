#include "runtimes/php/machine/abi.h"

const struct php_abi php_abi_x86_64 = {.frame_register = X86_64_R14,
                                       .instruction_register = X86_64_R15};
