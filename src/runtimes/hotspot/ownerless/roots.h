/* Where a JVM's references start, apart from its statics. All is read through the graph's heap. */
#pragma once

#include "runtimes/hotspot/object_graph.h"
#include "runtimes/verdicts.h"

/* What native code holds on to. False if that cannot be read. */
bool java_add_native_roots(struct java_graph *graph);
/* A JavaThread's object, frames, registers and handles. False if they cannot be read. */
bool java_add_thread_roots(struct java_graph *graph, const struct heap_view *view, uint64_t thread);
