/* What the JVM's own records call a compiled method. */
#pragma once

#include "runtimes/jvm/hotspot_layout.h"

/* "package.Class.method", in arena. NULL if the blob of the code cache holds no method. */
const char *hotspot_method_name(const struct hotspot_layout *layout, struct memory *memory,
                                uint64_t blob, struct arena *arena);
