#include "runtimes/v8/machine/abi.h"

const struct v8_abi v8_abi_aarch64 = {.bytecode_register = 20, .offset_register = 19};
