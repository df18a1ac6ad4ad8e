/* From an address in generated code to the functions and lines that it stands for. */
#pragma once

#include "runtimes/v8/positions.h"

#define MOST_INLINED 64

enum js_tier { TIER_STUB, TIER_REGEXP, TIER_BASELINE, TIER_OPTIMIZED };

/* An address in code that V8 has generated. */
struct js_site {
    enum js_tier tier;
    uint64_t bytecode;                  /* of baseline code */
    const struct js_function *function; /* of optimized code */
    uint64_t code;
    uint64_t offset;
    struct code_name *chain; /* see js_site_resolve */
    size_t depth;
};

/* NULL if the address is in no code on the heap, as WebAssembly's is not. */
struct js_site *js_site_at(struct v8_heap *heap, uint64_t address);
/* For a site of this function: sets `chain`, innermost first. All but the last are inlined. */
void js_site_resolve(struct v8_heap *heap, struct js_site *site,
                     const struct js_function *function);
