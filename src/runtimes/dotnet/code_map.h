/* From an address to its method and unwind data: version 2 of the ExecutionManager contract. */
#pragma once

#include "runtimes/dotnet/contracts.h"

enum clr_code_kind {
    CLR_NOT_MANAGED,
    CLR_STUB, /* the runtime's, but no method's */
    CLR_METHOD,
};

struct clr_code {
    enum clr_code_kind kind;
    uint64_t method; /* its MethodDesc, or 0 */
    /* The body or exception handler that holds the address. All 0 if that is not known. */
    uint64_t start;
    uint64_t end;
    uint64_t unwind_info;
    /* Of JIT-compiled code; else 0. */
    uint64_t entry;
    uint64_t debug_info;
};

struct clr_code clr_find_code(const struct remote *clr, uint64_t address);
