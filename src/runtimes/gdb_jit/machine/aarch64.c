#include "runtimes/gdb_jit/machine/abi.h"

const struct jit_abi jit_abi_aarch64 = {{
    {R_AARCH64_ABS64, 8},
    {R_AARCH64_ABS32, 4},
    {R_AARCH64_PREL32, 4, .relative = true},
    {R_AARCH64_PREL64, 8, .relative = true},
}};
