/* The DWARF expressions that call frame information may hold. */
#pragma once

#include "unwind/walk.h"

/*
 * The value of location's expression in a frame. cfa is NULL while the CFA itself is computed.
 * STEP_NO_RULE for a malformed expression or an unknown register, which the walk then names.
 */
enum step expression_evaluate(struct walk *walk, const struct location *location,
                              const struct registers *registers, const uint64_t *cfa,
                              uint64_t *value);
