/* Go's heap: runs of pages, each cut into objects of one size. */
#pragma once

#include "remote/marking.h"
#include "runtimes/go/layout.h"

/* Where the runtime keeps its spans. */
struct go_allocator {
    struct layout fields;
    uint64_t all_spans, all_processors; /* slices of pointers. The second may be 0. */
};

struct go_span {
    uint64_t start, size, object_size;
    uint64_t specials; /* a list of finalizers and the like */
    bool has_pointers;
};

/* One reading of them. */
struct go_heap {
    const struct go_allocator *allocator;
    VECTOR(struct go_span) spans; /* those in use */
    uint64_t used;                /* bytes in objects, garbage included */
    uint64_t lowest, width;
    struct hash_map arenas; /* for each, the spans' numbers by page */
    uint64_t recent_arena;
    const uint32_t *recent_pages;
    struct arena arena;
};

/* `present`: the pages that may be read. */
bool go_allocator_find(const struct go_layout *layout, struct memory *live,
                       const struct ranges *present, struct go_allocator *allocator);
/* Free it either way. */
bool go_heap_read(struct go_heap *heap, const struct go_allocator *allocator, struct memory *memory,
                  int64_t deadline);
void go_heap_free(struct go_heap *heap);

/* The span of the object that a pointer leads into, or NULL. */
const struct go_span *go_span_of(struct go_heap *heap, uint64_t pointer);
/* That object's address, or 0. */
uint64_t go_object_of(struct go_heap *heap, uint64_t pointer);
struct object_graph go_heap_graph(struct go_heap *heap, struct memory *source,
                                  const struct ranges *present, int64_t deadline);
/* Adds the objects that have finalizers, cleanups or weak pointers, and what those would run. */
void go_add_specials(struct go_heap *heap, struct memory *memory, const struct module_set *modules,
                     struct marking *marking);
/*
 * Adds the processors' timers, and leaves the rest of their records out: its caches are full of old
 * addresses. Call it before any other root is added.
 */
void go_add_timers(struct go_heap *heap, struct memory *memory, struct marking *marking);
