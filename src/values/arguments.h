/* Reads the arguments of a stack's frames, for --args. */
#pragma once

#include "symbolize/stack_names.h"
#include "values/argument_list.h"
#include "values/variables.h"

/* What it gives is in the reader's `names`. */
struct arguments arguments_read(struct value_reader *reader, const struct trace *trace,
                                struct memory *stack);
/* Once the stack has been named. Drops those of frames that were named by other means than DWARF.
 */
void arguments_number(struct arguments *arguments, const struct stack_names *names,
                      const struct stored_stack *stack);
