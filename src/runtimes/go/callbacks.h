/* When C calls back into Go, the C frames are on the thread's own stack, between two of Go's. */
#pragma once

#include "runtimes/go/code.h"

/* Puts them into the goroutine's trace. `system_sp` is where its thread last left that stack. */
void go_add_callers_in_c(const struct go_code *code, struct address_range stack, uint64_t system_sp,
                         struct trace *trace);
