/* The frames of managed code, which has the unwind data of Windows even on Linux. */
#pragma once

#include "arch/arch.h"
#include "modules/code_source.h"
#include "runtimes/dotnet/code_map.h"

struct clr_abi {
    /*
     * The rule for an address in managed code. The data describes neither epilogues nor stubs,
     * where only a thread that was `interrupted` at exactly that address can stand.
     */
    bool (*unwind_rule)(struct memory *memory, const struct clr_code *code, uint64_t address,
                        bool interrupted, struct arena *arena, struct unwind_rule *rule);
};

extern const struct clr_abi clr_abi_x86_64;

/* NULL for any other architecture. */
static inline const struct clr_abi *clr_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &clr_abi_x86_64, NULL);
}
