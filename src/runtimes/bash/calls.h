/* Reads what a script itself sees in FUNCNAME, BASH_SOURCE, BASH_LINENO and LINENO. */
#pragma once

#include "runtimes/bash/layout.h"
#include "tasks/script_stack.h"

#define BASH_LABEL "bash"

/* The names go into `names`. */
void bash_read_calls(const struct remote *remote, const struct bash_build *build,
                     struct arena *names, struct script_stack *stack);
