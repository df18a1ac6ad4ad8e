/* What is known of one address in generated code. */
#pragma once

#include "runtimes/v8/positions.h"

#define MOST_INLINED 64

enum js_tier { TIER_STUB, TIER_REGEXP, TIER_BASELINE, TIER_OPTIMIZED };

struct js_site {
    enum js_tier tier;
    uint64_t bytecode;                  /* of baseline code */
    const struct js_function *function; /* of optimized code */
    uint64_t code;
    uint64_t offset;
    struct code_name *chain; /* see js_site_resolve */
    size_t depth;
};
