/* The layouts that libcoreclr.so publishes about itself, in DotNetRuntimeContractDescriptor. */
#pragma once

#include "base/error.h"
#include "remote/record.h"

#define CLR_LABEL "dotnet"
#define FEATURE_THREADS 1

enum clr_field {
#define FIELD FIELD_NAME
#include "runtimes/dotnet/fields.def"
    CLR_FIELD_COUNT,
};

/* The error says what about the descriptor is not understood, such as a contract's version. */
MUST_CHECK struct error *clr_layout_read(struct memory *memory, uint64_t address,
                                         struct layout *layout);
