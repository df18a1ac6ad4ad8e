/* The pools of connections of database/sql. */
#pragma once

#include "runtimes/go/awaited.h"
#include "runtimes/go/heap/live_words.h"
#include "runtimes/go/heap/spans.h"
#include "runtimes/heap_search.h"

/* Observes those for which goroutines wait while all connections are taken, and by whom. */
void go_observe_sql_pools(const struct go_listing *listing, struct go_stack_reader *stacks,
                          struct go_heap *heap, const struct heap_search *search,
                          struct memory *live);
