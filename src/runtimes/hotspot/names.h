/* What the JVM's own records call a compiled method. */
#pragma once

#include "runtimes/hotspot/layout.h"

/* "package.Class.method", in arena. NULL if the blob of the code cache holds no method. */
const char *hotspot_method_name(const struct remote *vm, uint64_t blob, struct arena *arena);
