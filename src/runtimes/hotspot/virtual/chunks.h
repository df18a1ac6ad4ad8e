/* The frames that a virtual thread keeps on the heap: all of them, or the older ones if it runs. */
#pragma once

#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/objects.h"

struct java_places {
    VECTOR(const struct java_place *) list; /* innermost first */
};

/* Replaces the places. False if they end early. A heap that only copies gives none. */
bool java_read_chunks(struct java_heap *heap, uint64_t virtual_thread, struct java_places *places);
/* The objects that an unmounted one has locked without a monitor, each in both of its readings. */
void java_each_chunk_lock(struct java_heap *heap, uint64_t virtual_thread,
                          void (*visit)(void *argument, uint64_t object), void *argument);
