/* From an address in generated code to the functions and lines that it stands for. */
#pragma once

#include "runtimes/v8/site.h"

/* NULL if the address is in no code on the heap, as WebAssembly's is not. */
struct js_site *js_site_at(struct v8_heap *heap, uint64_t address);
/* For a site of this function: sets `chain`, innermost first. All but the last are inlined. */
void js_site_resolve(struct v8_heap *heap, struct js_site *site,
                     const struct js_function *function);
