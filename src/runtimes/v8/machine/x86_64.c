#include "runtimes/v8/machine/abi.h"

const struct v8_abi v8_abi_x86_64 = {.bytecode_register = X86_64_R12, .offset_register = X86_64_R9};
