/* The Java heap as remote/marking.h and remote/ownership.h need it. Not for ZGC's. */
#pragma once

#include "remote/marking.h"
#include "runtimes/hotspot/objects.h"

#define RECENT_SHAPES 251

struct java_census {
    /* Asked once for each class. What it gives goes to `visit` with each instance, unless NULL. */
    const void *(*wants)(void *context, const struct java_class *class);
    void (*visit)(void *context, uint64_t object, const void *wanted);
    void *context;
};

/* Set the first four. */
struct java_graph {
    struct java_heap *heap;
    const struct java_census *census; /* or NULL */
    struct marking *marking;          /* or NULL, and then virtual threads' frames are left out */
    bool skips_statics;
    struct hash_map shapes;
    const struct java_shape *recent[RECENT_SHAPES];
    struct arena arena;
};

struct object_graph java_graph_describe(struct java_graph *graph, struct memory *source,
                                        const struct ranges *present, int64_t deadline);
/* Gives the marking those of all classes. */
void java_graph_add_statics(struct java_graph *graph);
/* Without its marking. */
void java_graph_free(struct java_graph *graph);
