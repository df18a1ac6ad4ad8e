/* The named properties of a JavaScript object, as long as it has not become a dictionary. */
#pragma once

#include "runtimes/v8/objects.h"

bool v8_map_starts_with(struct v8_heap *heap, uint64_t map, const char *name);
/* Its word, or 0. A symbol goes by its description. The name must be a literal. */
uint64_t v8_property(struct v8_heap *heap, uint64_t object, const char *name);
/* That of a number or a boolean. */
double v8_value(struct v8_heap *heap, uint64_t word);
