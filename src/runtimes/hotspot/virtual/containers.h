/* Where the Java library keeps track of virtual threads. */
#pragma once

#include "runtimes/hotspot/objects.h"

struct java_objects {
    VECTOR(uint64_t) list;
};

/*
 * `threads` starts as the platform threads' objects, and is replaced by the virtual ones, in order
 * of address. False if a table is damaged or time ran out. `is_torn` says that an entry led to no
 * object, which may be because it moved just then.
 */
bool java_list_virtual_threads(struct java_heap *heap, struct java_objects *threads, bool *is_torn);
