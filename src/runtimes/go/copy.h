/* What is copied of the goroutines while the process is stopped. */
#pragma once

#include "runtimes/go/layout.h"

/* The list, each record, the used part of each stack, and the records of their threads. */
void go_copy(const struct go_layout *layout, struct copier *copier);
/* About how many bytes that will be, from a sample of the running process. */
size_t go_copy_size(const struct go_layout *layout, struct memory *live);
