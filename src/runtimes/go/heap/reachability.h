/* The goroutines that wait on an object which no goroutine that can still run is able to reach. */
#pragma once

#include "runtimes/go/awaited.h"
#include "runtimes/go/heap/live_words.h"
#include "runtimes/go/heap/spans.h"

void go_observe_abandoned_waits(const struct go_listing *listing, struct go_stack_reader *stacks,
                                const struct go_allocator *allocator);
