/* A thread that needs a class which another is initializing waits on a hidden lock of that class.
 */
#pragma once

#include "runtimes/hotspot/objects.h"

/* The class whose lock has this monitor, or NULL. `known` starts empty, and saves a search. */
const struct java_class *java_class_awaited(const struct java_model *model, struct hash_map *known,
                                            uint64_t monitor);
