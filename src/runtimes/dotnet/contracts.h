/*
 * The layouts that libcoreclr.so publishes about itself, in DotNetRuntimeContractDescriptor. 9 has
 * only a part there and 8 has none, so tables give the rest.
 */
#pragma once

#include "base/error.h"
#include "modules/module.h"
#include "remote/record.h"

#define CLR_LABEL "dotnet"
#define FEATURE_THREADS 1

enum clr_field {
#define FIELD FIELD_NAME
#include "runtimes/dotnet/fields.def"
    CLR_FIELD_COUNT,
};

/* The error says what is not understood, such as a contract's version. */
MUST_CHECK struct error *clr_layout_read(struct memory *memory, struct module *runtime,
                                         struct layout *layout);
