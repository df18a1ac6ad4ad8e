/* The walk over one runtime's goroutines. */
#pragma once

#include "runtimes/go/code.h"
#include "runtimes/go/readings.h"

/* Copies them all, with their stacks. */
void go_copy_goroutines(const struct go_layout *layout, struct task_walk *walk);
void go_describe_goroutines(const struct go_layout *layout, struct go_code *code,
                            const struct go_readings *readings, struct task_walk *walk);
/* About how many bytes that will copy, from a sample of the running process. */
size_t go_copy_size(const struct go_layout *layout, struct memory *live);
