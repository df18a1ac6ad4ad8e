/* The tables that lead from an offset in bytecode, or in Turbofan's code, to one in a script. */
#pragma once

#include "runtimes/v8/scripts.h"

/* The offset of a function that is being entered. */
#define ENTRY_OFFSET (-1)

/* Seven bits to a byte, lowest first. Moves the span on. */
bool v8_take_varint(struct span *table, uint64_t *value);
/* A position packs a place in a script with the inlined call that it is in. 0 is none. */
uint64_t v8_position_at(struct v8_heap *heap, struct span table, int64_t offset);
int64_t v8_script_position(uint64_t packed);
/* Beyond the bytecode there is no line. */
struct code_name js_bytecode_place(struct v8_heap *heap, const struct js_function *function,
                                   int64_t offset);
