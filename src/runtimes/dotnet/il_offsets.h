/* From a place in JIT-compiled code to the IL that it was made from. */
#pragma once

#include "runtimes/dotnet/contracts.h"

/*
 * `debug_info` is the code header's. False where the compiler has recorded none, as in a prologue.
 */
bool clr_il_offset(const struct remote *clr, uint64_t debug_info, uint32_t native_offset,
                   uint32_t *il_offset);
