/* The functions that a place in optimized code is in. */
#pragma once

#include "runtimes/v8/site.h"

/* Innermost first. Where V8 has kept no record, it is the outermost alone, without a line. */
size_t js_optimized_chain(struct v8_heap *heap, const struct js_site *site,
                          struct code_name chain[MOST_INLINED]);
