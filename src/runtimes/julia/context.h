/* The registers and the stack that a task leaves behind when it is switched out. */
#pragma once

#include "runtimes/julia/inventory.h"

/*
 * Sets saved_stack and registers for each such task whose context is plausible: it resumes in the
 * runtime's library and on the task's own stack. The others keep an empty saved_stack.
 */
void julia_copy_saved_stacks(struct julia_inventory *inventory);
