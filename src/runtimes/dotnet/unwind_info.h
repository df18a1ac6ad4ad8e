/* The frames of managed code on x86-64, which has the unwind data of Windows even on Linux. */
#pragma once

#include "modules/code_source.h"
#include "runtimes/dotnet/code_map.h"

/*
 * The rule for an address in managed code. The data describes neither epilogues nor stubs, where
 * only a thread that was `interrupted` at exactly that address can stand.
 */
bool clr_unwind_rule(struct memory *memory, const struct clr_code *code, uint64_t address,
                     bool interrupted, struct arena *arena, struct unwind_rule *rule);
