#include "runtimes/gdb_jit/machine/abi.h"

const struct jit_abi jit_abi_x86_64 = {{
    {R_X86_64_64, 8},
    {R_X86_64_32, 4},
    {R_X86_64_32S, 4},
    {R_X86_64_PC32, 4, .relative = true},
    {R_X86_64_PC64, 8, .relative = true},
    {R_X86_64_DTPOFF32},
    {R_X86_64_DTPOFF64},
}};
