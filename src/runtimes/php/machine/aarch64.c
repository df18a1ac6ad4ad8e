#include "runtimes/php/machine/abi.h"

const struct php_abi php_abi_aarch64 = {.frame_register = 27, .instruction_register = 28};
