/* From the copied records to fibers. */
#pragma once

#include "runtimes/go/code.h"
#include "runtimes/go/layout.h"

/* Adds each live goroutine, and continues the stacks of threads that work for one. */
void go_list_goroutines(const struct go_layout *layout, struct go_code *code, struct tasks *tasks);
