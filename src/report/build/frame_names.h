/* From what src/symbolize says of an address to a report's frames. */
#pragma once

#include "report/report.h"

/*
 * Appends one frame for each name in the chain, or one without a name if that is empty. `place`
 * gives all but the names. The strings are copied to arena.
 */
void stack_add_named(struct report_stack *stack, struct report_frame place,
                     const struct code_names *names, struct arena *arena);
