#include "runtimes/julia/machine/abi.h"

static const unsigned saved[] = {X86_64_RBX, X86_64_RBP, X86_64_R12, X86_64_R13,
                                 X86_64_R14, X86_64_R15, X86_64_RSP};

const struct julia_abi julia_abi_x86_64 = {saved, ARRAY_SIZE(saved),
                                           .guard_from_thread_pointer = 0x30, .rotation = 17};
